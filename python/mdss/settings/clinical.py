"""How a cohort's clinical table is read, and how a study is judged."""

import re
from typing import Literal

from mdss.settings.base import Section, setting

TimeUnit = Literal["days", "months", "years"]
DateOrder = Literal["day first", "month first"]
Event = Literal["dmr", "local_recurrence", "melanoma_death", "death"]
Codes = tuple[str | int, ...]


class ClinicalSettings(Section):
    """`[clinical]` of project.toml. A column that is not named is sought under its key's name."""

    table: str | None = setting(
        None, "mdss", "The table, in the project's folder; by default clinical.csv, .tsv or .xlsx"
    )
    sheet: str | None = setting(None, "mdss", "Sheet of a workbook; by default the one that fits")
    select: dict[str, Codes] = setting(
        {}, "mdss", "Column = values that mark this cohort's rows in a table of several cohorts"
    )
    eligible: dict[str, Codes] = setting(
        {}, "mdss", "Column = values that a patient must have; the others are listed as left out"
    )

    patient: str | None = setting(None, "mdss", "Column of patient IDs")
    site: str | None = setting(None, "mdss", "Column of the hospital or laboratory")
    slide: str | None = setting(None, "mdss", "Column of slide names, several separated by ;")
    slide_pattern: re.Pattern[str] | None = setting(
        None, "mdss", "Regular expression whose first group finds the patient ID in a slide's name"
    )
    tcga_barcodes: bool = setting(
        False, "mdss", "Pair by TCGA barcode, and only diagnostic slides of primary tumors"
    )

    dmr: str | None = setting(None, "mdss", "Column: distant metastatic recurrence, yes or no")
    dmr_time: str | None = setting(None, "mdss", "Column: time or date of that recurrence")
    local_recurrence: str | None = setting(
        None, "mdss", "Column: local or regional recurrence, yes or no"
    )
    local_recurrence_time: str | None = setting(
        None, "mdss", "Column: time or date of the last local recurrence"
    )
    follow_up: str | None = setting(None, "mdss", "Column: time or date of death or last contact")
    melanoma_death: str | None = setting(None, "mdss", "Column: death from melanoma, yes or no")
    death: str | None = setting(None, "mdss", "Column: death from any cause, yes or no")
    death_time: str | None = setting(
        None, "mdss", "Column: time or date of death, if `follow_up` does not hold it"
    )
    diagnosis_date: str | None = setting(
        None, "mdss", "Column: the date from which dates in the time columns are counted"
    )

    dmr_values: Codes = setting((), "mdss", "Values of `dmr` that mean yes, if it has other codes")
    local_recurrence_values: Codes = setting((), "mdss", "The same for `local_recurrence`")
    melanoma_death_values: Codes = setting((), "mdss", "The same for `melanoma_death`")
    death_values: Codes = setting((), "mdss", "The same for `death`")
    empty_means_no: tuple[Event, ...] = setting(
        (), "mdss", "Events for which a cell without a value means no, not unknown"
    )
    time_unit: TimeUnit | None = setting(
        None, "mdss", "Unit of the time columns, unless their headers say it"
    )
    date_order: DateOrder | None = setting(
        None, "mdss", "How to read 03/04/2015, unless other dates in the table settle it"
    )

    depth: str | None = setting(None, "mdss", "Column: Breslow depth in mm")
    ulceration: str | None = setting(None, "mdss", "Column: ulceration, yes or no")
    age: str | None = setting(None, "mdss", "Column: age in years")
    sex: str | None = setting(None, "mdss", "Column: sex")
    stage: str | None = setting(None, "mdss", "Column: AJCC stage; IIA to IIC count as II")
    covariates: tuple[str, ...] = setting(
        (), "mdss", "More columns for the cohort table and the Cox models"
    )
    described: tuple[str, ...] = setting((), "mdss", "More columns for the cohort table alone")
    categories: tuple[str, ...] = setting(
        (), "mdss", "Those of these columns whose numbers are codes of categories, not amounts"
    )


class EvaluationSettings(Section):
    min_follow_up_months: float = setting(
        24.0, "paper", "Recurrence-free follow-up that a favourable label needs", ge=0
    )
    min_sensitivity: float = setting(
        0.9, "mdss", "The cutoff is the highest that reaches this sensitivity", gt=0, le=1
    )
