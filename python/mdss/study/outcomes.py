"""From what a table records of a patient to the label and the two survival endpoints."""

from dataclasses import dataclass
from enum import IntEnum

# Follow-up converted from days must not miss a limit by a rounding error.
MONTHS_TOLERANCE = 1e-9


class Ending(IntEnum):
    CENSORED = 0
    EVENT = 1
    OTHER_DEATH = 2


@dataclass(frozen=True)
class Outcome:
    months: float
    ending: Ending


@dataclass(frozen=True)
class History:
    """A patient's record, in months since diagnosis. None is unknown."""

    dmr: bool | None = None
    dmr_months: float | None = None  # without a recurrence: how long there is known to be none
    local_recurrence: bool | None = None
    local_recurrence_months: float | None = None
    follow_up_months: float | None = None
    melanoma_death: bool | None = None
    death: bool | None = None

    @property
    def recurrence_free_months(self) -> float | None:
        """How long a patient without a distant recurrence was watched for one."""
        # Some tables write 0 as the time of a recurrence that never came.
        known = [
            time for time in (self.dmr_months or None, self.follow_up_months) if time is not None
        ]
        return min(known, default=None)


def label_of(history: History, min_months: float) -> tuple[bool | None, str]:
    """True for a distant recurrence, False for a favourable course, None for neither; and why."""
    if history.dmr:
        return True, "distant recurrence"
    if history.melanoma_death:
        return True, "death from melanoma with no distant recurrence on record"
    if history.dmr is None:
        return None, "not known whether there was a distant recurrence"
    if history.death and history.melanoma_death is None:
        return None, "died, and not known whether of melanoma"
    watched = history.recurrence_free_months
    if watched is None or watched < 0:
        return None, "follow-up time missing or negative"
    since = ""
    if history.local_recurrence:
        if history.local_recurrence_months is None or history.local_recurrence_months < 0:
            return None, "time of the local recurrence missing or negative"
        watched -= history.local_recurrence_months
        since = " after a local recurrence"
    if watched + MONTHS_TOLERANCE < min_months:
        return None, f"under {min_months:g} months of follow-up{since}"
    return False, f"at least {min_months:g} recurrence-free months{since}"


def survival_of(history: History) -> Outcome | str:
    """Disease-specific survival, or why it is not known."""
    if history.melanoma_death is None:
        return "not known whether the patient died of melanoma"
    ending = Ending.OTHER_DEATH if history.death else Ending.CENSORED
    return outcome(history.follow_up_months, Ending.EVENT if history.melanoma_death else ending)


def recurrence_of(history: History) -> Outcome | str:
    """Time to distant recurrence, or why it is not known."""
    if history.dmr:
        return outcome(history.dmr_months, Ending.EVENT)
    if history.melanoma_death:  # melanoma kills by spreading, so it had recurred by then
        return outcome(history.follow_up_months, Ending.EVENT)
    if history.dmr is None:
        return "not known whether there was a distant recurrence"
    months = history.recurrence_free_months
    died_then = history.death and months == history.follow_up_months
    if died_then and history.melanoma_death is None:
        return "died, and not known whether of melanoma"
    return outcome(months, Ending.OTHER_DEATH if died_then else Ending.CENSORED)


def outcome(time: float | None, ending: Ending) -> Outcome | str:
    if time is None:
        return "time missing"
    return Outcome(time, ending) if time >= 0 else "time is negative"
