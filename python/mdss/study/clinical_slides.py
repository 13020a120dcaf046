"""Pairing slides with the patients of a clinical table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mdss.errors import MdssError
from mdss.settings.clinical import ClinicalSettings
from mdss.slides.formats import SLIDE_SUFFIXES, slide_name
from mdss.study import tcga
from mdss.study.clinical_records import ClinicalTable, Exclusion, patient_key
from mdss.study.table_file import listing

# Where an ID may end inside a slide's name. A point between digits is part of it, as in 1.10.
ID_END = re.compile(r"[\s_,(\[#+-]|(?<!\d)\.|\.(?!\d)")


@dataclass(frozen=True)
class Matching:
    slides: dict[str, list[str]]  # by the keys of ClinicalTable.patients
    exclusions: list[Exclusion]


class _UnmatchedError(Exception):
    """Why a slide has no patient."""


def match_slides(
    table: ClinicalTable | None,
    slide_names: Iterable[str] | Mapping[str, str],
    columns: ClinicalSettings,
) -> Matching:
    """Pair by the slide column, the pattern, the barcode or the name.

    A mapping gives each image's file name, which keeps the regions of one file together.
    """
    files = (
        slide_names if isinstance(slide_names, Mapping) else {name: name for name in slide_names}
    )
    finder = _Finder(table, {*files, *files.values()}) if table else None
    slides = defaultdict(list)
    exclusions = []
    for image, file in sorted(files.items()):
        try:
            stated = _stated_id(file, columns)
            patient = finder.patient(image, file, stated) if finder else stated or file
            slides[patient].append(image)
        except _UnmatchedError as reason:
            exclusions.append(Exclusion("slide", image, str(reason)))
    if table and finder:
        exclusions += finder.absent
        exclusions += [
            Exclusion("patient", name, "no slide") for name in table.patients if name not in slides
        ]
    return Matching(dict(slides), exclusions)


def _stated_id(file: str, columns: ClinicalSettings) -> str | None:
    """The patient ID that the barcode or the pattern finds in a file's name."""
    if columns.tcga_barcodes:
        if reason := tcga.why_unsuitable(file):
            raise _UnmatchedError(reason)
        return tcga.barcode_patient(file)
    if not columns.slide_pattern:
        return None
    found = columns.slide_pattern.search(file)
    if not found or not (name := found[min(1, found.re.groups)]):
        raise _UnmatchedError("its name does not fit `slide_pattern`")
    return name


def _loose_key(name: str) -> str:
    """File names often have `_` or `-` where the table has a space."""
    return patient_key(re.sub(r"[_-]", " ", name))


def _without_zeros(name: str) -> str:
    return re.sub(r"(?<![\d.])0+(?=\d)", "", _loose_key(name))


def _file_key(entry: str) -> str:
    """An entry of the slide column, less its folder and its extension."""
    name = PureWindowsPath(entry.strip()).name
    if name.lower().endswith(tuple(SLIDE_SUFFIXES)):
        name = slide_name(Path(name))
    return patient_key(name)


def _entries(cell: str, known: Callable[[str], bool]) -> list[str]:
    """The slides in one cell. A comma may separate them or be part of a name."""
    parts = [cell] if known(cell) else re.split(r"[;|\n]", cell)
    entries = [entry for part in parts for entry in ([part] if known(part) else part.split(","))]
    return [entry.strip() for entry in entries if entry.strip()]


def _prefixes(file: str) -> Iterator[str]:
    yield file
    yield from (file[: end.start()] for end in reversed(list(ID_END.finditer(file))))


class _Finder:
    def __init__(self, table: ClinicalTable, slides: Iterable[str]) -> None:
        self.table = table
        # Patients who were left out keep their slides, which must not pass to a shorter ID.
        self.left_out = {one.name: one.reason for one in table.exclusions}
        ids = {name: name for name in self.left_out} | {
            name: patient.id for name, patient in table.patients.items()
        }
        self.indexes: dict[Callable[[str], str], dict[str, list[str]]] = {}
        for key in (patient_key, _loose_key, _without_zeros):
            self.indexes[key] = defaultdict(list)
            for name, patient_id in ids.items():
                self.indexes[key][key(patient_id)].append(name)
        present = set(map(patient_key, slides))
        self.listed: dict[str, set[str]] = defaultdict(set)
        self.absent = []
        for name, patient in table.patients.items():
            for cell in patient.slides:
                for entry in _entries(cell, lambda entry: _file_key(entry) in present):
                    self.listed[_file_key(entry)].add(name)
                    if _file_key(entry) not in present:
                        self.absent.append(
                            Exclusion("slide", entry, "in the table, but no such file")
                        )

    def patient(self, image: str, file: str, stated: str | None) -> str:
        owners = self.listed.get(patient_key(image)) or self.listed.get(patient_key(file))
        if owners and len(owners) > 1:
            raise MdssError(
                f"{self.table.path}: slide {file!r} is listed for {listing(sorted(owners))}"
            )
        if owners:
            return next(iter(owners))
        name = self._by_id([stated] if stated else list(_prefixes(file)))
        if name not in self.table.patients:
            raise _UnmatchedError(f"its patient is {self.left_out[name]}")
        if self.table.patients[name].slides:
            raise _UnmatchedError("not among the slides that the table lists for its patient")
        return name

    def _by_id(self, candidates: list[str]) -> str:
        for candidate in candidates:
            for key in (patient_key, _loose_key):
                names = self.indexes[key].get(key(candidate), [])
                if len(names) > 1:
                    raise _UnmatchedError(f"fits {listing(names)}; add a slide column to the table")
                if names:
                    return names[0]
        for candidate in candidates:
            if near := self.indexes[_without_zeros].get(_without_zeros(candidate)):
                raise _UnmatchedError(
                    f"no patient has this ID; {near[0]!r} has other leading zeros"
                )
        raise _UnmatchedError("no patient in the table fits its name")
