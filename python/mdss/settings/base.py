"""What every group of settings has in common."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    """One table of a settings file. Unknown keys are errors, so that no typo passes unseen."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def setting(
    default: Any, source: Literal["paper", "QuPath", "mdss"], meaning: str, **bounds: Any
) -> Any:
    """Declare a parameter and who chose its default. Its name ends in its unit, if it has one."""
    return Field(default, description=meaning, json_schema_extra={"source": source}, **bounds)
