"""The index of a project's slides, with those that need attention first."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from mdss.report.page import write_page
from mdss.study.record import SlideRecord

WORST_FIRST = ("failed", "excluded", "ok")


def write_slide_index(
    path: Path, title: str, slides: Sequence[tuple[SlideRecord, Path | None]]
) -> None:
    """Each record comes with its slide's page, if it has one."""
    ordered = sorted(slides, key=lambda slide: _rank(slide[0]))
    write_page(
        path,
        "slide_index.html",
        title=title,
        slides=[(record, page and _link(page, path.parent)) for record, page in ordered],
        statuses=Counter(record.status for record, _ in ordered),
        faults=list(dict.fromkeys(name for record, _ in ordered for name in record.quality)),
        notices=sorted({n for r, _ in ordered if r.classifier and (n := r.classifier.notice)}),
    )


def _rank(record: SlideRecord) -> tuple[int, float, str]:
    return WORST_FIRST.index(record.status), -sum(record.quality.values()), record.name


def _link(page: Path, folder: Path) -> str:
    return quote(os.fsencode(Path(os.path.relpath(page, folder)).as_posix()))
