"""Estimates, tests, and figures that cannot be had."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

Z_95 = 1.959963984540054

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Unavailable(Exception):
    """The data cannot give this figure. The message says why, for the report."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval and, where a null value is natural, its two-sided p."""

    value: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    note: str = ""


@dataclass(frozen=True)
class ChiSquare:
    chi2: float
    df: int
    p: float


def attempt(
    function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | Unavailable:
    """The function's result, or the reason why there is none."""
    try:
        return function(*args, **kwargs)
    except Unavailable as reason:
        return reason


def given(result: Result | Unavailable) -> Result:
    """Undo `attempt`, so that what rests on a missing figure is missing for the same reason."""
    if isinstance(result, Unavailable):
        raise result
    return result


def normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def wald(
    value: float, error: float, null: float, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> Estimate:
    low, high = max(bounds[0], value - Z_95 * error), min(bounds[1], value + Z_95 * error)
    return Estimate(float(value), float(low), float(high), normal_p((value - null) / error))


def chi_square(chi2: float, df: int) -> ChiSquare:
    from scipy.special import chdtrc

    chi2 = max(0.0, float(chi2))
    return ChiSquare(chi2, df, float(chdtrc(df, chi2)))


def proportion(count: int, total: int) -> Estimate | None:
    """A share with Wilson's interval, which stays honest at 0 and at 1."""
    if not total:
        return None
    centre = (count + Z_95**2 / 2) / (total + Z_95**2)
    half = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
    share = count / total
    return Estimate(share, min(share, max(0.0, centre - half)), max(share, min(1.0, centre + half)))
