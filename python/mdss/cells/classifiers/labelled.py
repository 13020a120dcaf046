"""Finding labelled images in the layouts that users have."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mdss.cells.classifiers.puma import PUMA_FILE, unpack_puma
from mdss.errors import MdssError
from mdss.slides.formats import SLIDE_SUFFIXES, slide_name
from mdss.slides.opening import list_images, open_slide
from mdss.slides.slide import Slide


@dataclass(frozen=True)
class PublicSet:
    """Small images whose nuclei are labelled throughout, and which state no pixel size."""

    suffix: str  # of a label file, after its image's name
    tissue: str
    mpp: float
    credit: str


BRCA_M2C = PublicSet(
    "_gt_class_coords.txt", "breast", 0.5, "BRCA-M2C, Abousamra et al., ICCV 2021 (BSD-3)"
)
PUMA = PublicSet(
    "_nuclei.geojson", "melanoma", 0.23, "PUMA, Schuiveling et al., GigaScience 2025 (CC0)"
)
PUMA_CLASS = re.compile(rb'"nuclei_[a-z_]+"')
FIRST_NUCLEUS_BYTES = 1 << 16
PUMA_TISSUE_SUFFIX = "_tissue.geojson"
LABEL_SUFFIXES = (BRCA_M2C.suffix, PUMA.suffix, ".geojson", ".geojson.gz", ".geojson.zip")
TCGA_PATIENT = re.compile(r"TCGA-\w\w-\w{4}")


@dataclass(frozen=True)
class LabelledImage:
    slide: Path
    annotations: Path
    patient: str
    image: int = 0
    mpp: float | None = None  # overrides the file's
    fallback_mpp: float | None = None  # for a file that states none

    @cached_property
    def public_set(self) -> PublicSet | None:
        """None for a user's own annotations."""
        name = self.annotations.name.lower()
        if name.endswith(BRCA_M2C.suffix):
            return BRCA_M2C
        if PUMA_FILE.fullmatch(name):
            return PUMA
        if name.endswith(PUMA.suffix):
            # Anyone may give an export this ending, so the classes must be PUMA's too.
            with self.annotations.open("rb") as file:
                if PUMA_CLASS.search(file.read(FIRST_NUCLEUS_BYTES)):
                    return PUMA
        return None

    def open(self) -> Slide:
        fallback = self.fallback_mpp or (self.public_set.mpp if self.public_set else None)
        return open_slide(self.slide, image=self.image, mpp=self.mpp, fallback_mpp=fallback)


def find_labelled_images(folder: Path, scratch: Path) -> list[LabelledImage]:
    """Pair each label file under the folder with the image of the same name.

    Each slide file counts as one patient, unless its name begins with a TCGA patient's code.
    What has to be unpacked goes into `scratch`.
    """
    if not folder.is_dir():
        fault = "is a file; give the folder it is in" if folder.exists() else "no such folder"
        raise MdssError(f"{folder}: {fault}")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    files += unpack_puma(files, scratch)
    slides = defaultdict(list)
    for path in files:
        if path.name.lower().endswith(tuple(SLIDE_SUFFIXES)):
            for name in {slide_name(path).casefold(), path.name.casefold()}:
                slides[name].append(path)
    images = [
        _pair(path, slides)
        for path in files
        if path.name.lower().endswith(LABEL_SUFFIXES) and not _is_puma_tissue(path, slides)
    ]
    if not images:
        raise MdssError(
            f"{folder}: holds no labels; expected slides with QuPath's NAME.geojson exports, the "
            "PUMA set or BRCA-M2C"
        )
    return images


def _is_puma_tissue(path: Path, slides: dict[str, list[Path]]) -> bool:
    return path.name.endswith(PUMA_TISSUE_SUFFIX) and path.stem.casefold() not in slides


def _pair(labels: Path, slides: dict[str, list[Path]]) -> LabelledImage:
    file_name = labels.name.casefold()
    names = [file_name.removesuffix(end) for end in LABEL_SUFFIXES if file_name.endswith(end)]
    for name in reversed(names):
        if name in slides:
            return _image(_nearest(labels, slides[name]), labels, None)
        if (region := re.fullmatch(r"(.+)_region([1-9]\d*)", name)) and region[1] in slides:
            return _image(_nearest(labels, slides[region[1]]), labels, int(region[2]) - 1)
    raise MdssError(f"{labels}: there is no image of the same name for these labels")


def _nearest(labels: Path, candidates: list[Path]) -> Path:
    """Of images with one name, the one that shares the deepest folder with the labels."""
    nearest = next(
        (
            inside
            for folder in labels.parents
            if (inside := [path for path in candidates if path.is_relative_to(folder)])
        ),
        candidates,  # which were unpacked elsewhere
    )
    if len(nearest) > 1:
        raise MdssError(f"{labels}: could belong to {nearest[0]} or to {nearest[1]}")
    return nearest[0]


def _image(slide: Path, labels: Path, region: int | None) -> LabelledImage:
    if region is None and len(names := list_images(slide)) > 1:
        raise MdssError(
            f"{labels}: {slide.name} has {len(names)} scanned regions; name the labels after "
            f"theirs, such as {names[0]}.geojson"
        )
    tcga = TCGA_PATIENT.match(slide.name)
    return LabelledImage(slide, labels, tcga[0] if tcga else slide_name(slide), region or 0)
