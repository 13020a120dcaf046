"""TIL scores as they are stored for a slide, and pooled for a patient."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mdss.cells.classifiers.classifier import UNKNOWN_TISSUE
from mdss.cells.til import TIL_MEANINGS, TilCounts, til_call, til_scores, why_no_call
from mdss.report.spreadsheet import write_csv
from mdss.study.record import SlideRecord

TABLE_COLUMNS = (
    *TIL_MEANINGS, "tumor", "immune", "other", "region_mm2", "region", "call", "why_no_call"
)  # fmt: skip


def til_summary(counts: TilCounts, confirmed: bool, tissue: str) -> dict[str, Any]:
    return {
        **til_scores(counts),
        "counts": asdict(counts),
        "region": "confirmed" if confirmed else "proposed",
        "call": til_call(counts, confirmed=confirmed, tissue=tissue),
        "why_no_call": why_no_call(counts, confirmed=confirmed, tissue=tissue),
    }


def pooled_tils(records: Sequence[SlideRecord]) -> dict[str, Any]:
    """The scores of the summed counts of some slides. Empty if none of them has any."""
    scored = [record for record in records if record.til and record.status != "failed"]
    if not scored:
        return {}
    counts = sum((TilCounts(**record.til["counts"]) for record in scored), TilCounts())
    # A slide that holds no tumor region adds nothing, so it has nothing to confirm.
    adding = [record for record in scored if record.til["counts"]["region_mm2"]] or scored
    confirmed = all(record.til["region"] == "confirmed" for record in adding)
    classifier = scored[0].classifier
    return til_summary(counts, confirmed, classifier.tissue if classifier else UNKNOWN_TISSUE)


def write_til_table(
    path: Path, records: Sequence[SlideRecord], patients: Mapping[str, Sequence[SlideRecord]]
) -> None:
    """A row for each patient, from pooled counts, and one for each slide."""
    notices = {record.classifier.notice for record in records if record.classifier}
    notice = " ".join(sorted(filter(None, notices)))

    def row(level: str, name: str, slides: Sequence[SlideRecord]) -> list[object]:
        til = pooled_tils(slides)
        values = til | til.get("counts", {})
        reasons = "; ".join(slide.reason for slide in slides if slide.reason)
        return [level, name, *map(values.get, TABLE_COLUMNS), reasons, notice]

    rows = [row("patient", name, slides) for name, slides in patients.items()]
    rows += [row("slide", record.name, [record]) for record in records]
    write_csv(path, ["level", "name", *TABLE_COLUMNS, "excluded", "classifier"], rows)
