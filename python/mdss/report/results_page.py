"""report.html, with its figures as SVG files and its tables as CSV files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mdss.report.label_sections import calibration_section, feature_section, roc_section
from mdss.report.page import write_page
from mdss.report.patient_sections import cohort_section, exclusion_section, summary_section
from mdss.report.results import Results, Section
from mdss.report.survival_sections import survival_section
from mdss.report.tables import MAX_ROWS_SHOWN, Table


def write_results(
    out: Path,
    title: str,
    results: Results,
    *,
    synthetic: bool = False,
    notices: Sequence[str] = (),
    roles: Mapping[str, str] | None = None,
    more: Sequence[Section] = (),
    about: Mapping[str, object],
) -> None:
    """`roles` explains the cohorts' marks, and `more` follows the sections on the statistics."""
    candidates = [
        summary_section(results),
        cohort_section(results),
        exclusion_section(results),
        roc_section(results),
        *(survival_section(results, key) for key in results.endpoints),
        feature_section(results),
        calibration_section(results),
        *more,
    ]
    sections = [section for section in candidates if section]
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Table):
                block.save(out / "tables")
            else:
                for figure in block:
                    figure.save(out / "figures")
    write_page(
        out / "report.html",
        "study.html",
        title=title,
        synthetic=synthetic,
        notices=notices,
        roles=roles or {},
        sections=sections,
        about=about,
        max_rows=MAX_ROWS_SHOWN,
    )
