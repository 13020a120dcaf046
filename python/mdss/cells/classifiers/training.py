"""Training a cell classifier from labelled images, validated by patient."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from mdss.cells.class_names import unknown_classes
from mdss.cells.classes import CLASS_NAMES
from mdss.cells.classifiers.classifier import UNKNOWN_TISSUE, Origin
from mdss.cells.classifiers.examples import Example, read_example
from mdss.cells.classifiers.labelled import BRCA_M2C, LabelledImage
from mdss.cells.classifiers.loading import load_classifier, parse_classifier
from mdss.cells.classifiers.validation import (
    Agreement,
    ClassifierReport,
    measure_agreement,
    patient_folds,
)
from mdss.errors import MdssError
from mdss.files import replacing
from mdss.parallel import map_in_threads, progress
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings

Kind = Literal["forest", "paper", "network"]
Fit = Callable[[Sequence[Example], Origin, int, int], bytes]


def train_classifier(
    images: Sequence[LabelledImage],
    out: Path,
    *,
    kind: Kind = "forest",
    tissue: str | None = None,
    detection: DetectionSettings,
    classes: ClassSettings,
    seed: int = 0,
    workers: int = 1,
    validate: bool = True,
) -> ClassifierReport:
    """Write a classifier fitted on all the images. `tissue` defaults to that of a public set."""
    fit = fitter(kind)
    _require_usable(out, kind, images)
    examples = read_examples(images, detection, classes, workers)
    counts = _require_every_class(examples, images)
    origin = _origin(examples, tissue)
    # Entered first, so that a place that cannot be written fails before the long work.
    with replacing(out) as partial:
        partial.touch()
        partial.write_bytes(fit(examples, origin, seed, workers))
    folds = patient_folds(examples, seed) if validate else []
    parts = [
        measure_agreement(parse_classifier(fit(seen, origin, seed, workers), out, classes), unseen)
        for seen, unseen in progress(folds, "Validating by patient")
    ]
    # The shipped forest needs the cell's measurements as well as the nucleus's.
    compare = bool(folds and detection.cell_expansion_um)
    return ClassifierReport(
        path=out,
        kind=kind,
        tissue=origin.tissue,
        images=len(examples),
        patients=len({example.source.patient for example in examples}),
        counts=counts,
        unknown_classes=sorted({name for one in examples for name in one.unknown_classes}),
        validated=validate,
        trained=Agreement.pool(parts) if parts else None,
        shipped=measure_agreement(load_classifier(None, classes), examples) if compare else None,
        shipped_has_seen=any(example.source.public_set is BRCA_M2C for example in examples),
    )


def fitter(kind: Kind) -> Fit:
    """Each kind imports only its own library."""
    if kind == "network":
        from mdss.cells.classifiers.network_training import fit_network

        return fit_network
    from mdss.cells.classifiers.forest_training import fit_forest, fit_paper_forest

    if kind not in ("forest", "paper"):
        raise MdssError(f"no kind of classifier is called {kind!r}: use forest, paper or network")
    return fit_forest if kind == "forest" else fit_paper_forest


def read_examples(
    images: Sequence[LabelledImage],
    detection: DetectionSettings,
    classes: ClassSettings,
    workers: int,
) -> list[Example]:
    """One example an image, however many files hold its annotations."""
    files = defaultdict(list)
    for image in dict.fromkeys(images):
        files[image.slide.resolve(), image.image, image.public_set].append(image)
    found = map_in_threads(
        lambda own: read_example(own, detection, classes), files.values(), workers
    )
    examples = list(progress(found, "Finding the labelled cells", len(files)))
    if not any(len(example.cells) for example in examples):
        return examples  # so that the error can name their unknown classes
    return [example for example in examples if len(example.cells) or example.missed.any()]


def _require_usable(out: Path, kind: Kind, images: Sequence[LabelledImage]) -> None:
    if not images:
        raise MdssError("there are no labelled images to train on")
    if out.is_dir():
        raise MdssError(f"{out}: is a folder; name the classifier's file")
    if any(out.resolve() in (one.slide.resolve(), one.annotations.resolve()) for one in images):
        raise MdssError(f"{out}: is one of the files to train on; name another for the classifier")


def _require_every_class(
    examples: Sequence[Example], images: Sequence[LabelledImage]
) -> dict[str, int]:
    """Without a class, its cells would all be counted as the other two."""
    counts = {name: sum(one.cells.counts()[name] for one in examples) for name in CLASS_NAMES}
    absent = [name for name, count in counts.items() if not count]
    if not absent:
        return counts
    for example in examples:
        if example.unknown_classes:
            raise unknown_classes(example.source.annotations, example.unknown_classes)
    raise MdssError(
        f"{images[0].annotations.parent}: no detected cell is labelled {' or '.join(absent)}; "
        f"label some of each of {', '.join(CLASS_NAMES)} (stroma, pigment and debris are Other)"
    )


def _origin(examples: Sequence[Example], tissue: str | None) -> Origin:
    sets = {example.source.public_set for example in examples}
    tissues = " and ".join(sorted({one.tissue if one else UNKNOWN_TISSUE for one in sets}))
    return Origin(
        tissue=(tissue or "").strip().lower() or (UNKNOWN_TISSUE if None in sets else tissues),
        credit="; ".join(sorted(one.credit for one in sets if one)),
    )
