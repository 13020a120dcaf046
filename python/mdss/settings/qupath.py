"""Where QuPath is, and how long it may run."""

from pathlib import Path

from mdss.settings.base import Section, setting


class QuPathSettings(Section):
    path: Path | None = setting(
        None, "mdss", "QuPath's folder or launcher; unset: MDSS_QUPATH, PATH, then the usual places"
    )
    time_limit_minutes: float = setting(
        240.0, "mdss", "The longest that QuPath may work on one slide", gt=0, le=10_080
    )
