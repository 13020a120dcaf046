"""The Groovy scripts, and the JSON through which they get mdss's settings.

Names and paths reach QuPath only as JSON values, so no text of a user's is ever read as code.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mdss.cells.annotations import REGION_CLASSES
from mdss.cells.class_names import USUAL_NAMES, class_code
from mdss.cells.classes import CLASS_NAMES
from mdss.cells.marks import ID_PREFIX
from mdss.cells.measurements import PAPER_MEASUREMENTS
from mdss.cells.regions import PROPOSED_TUMOR_REGION
from mdss.files import located, write_json, write_text
from mdss.qupath.layer_names import ABOUT, LAYER_FILES, TISSUE, TISSUE_LAYER
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.slides.slide import Slide

FORMAT = 1
SETTINGS_FILE = "mdss.json"
IN_WHEEL = Path(__file__).with_name("groovy")
SCRIPTS = IN_WHEEL if IN_WHEEL.is_dir() else Path(__file__).resolve().parents[3] / "qupath_scripts"
DETECTION_IMAGES = {"hematoxylin": "Hematoxylin OD", "optical density sum": "Optical density sum"}


@dataclass(frozen=True)
class ScriptImage:
    """What QuPath needs to open the pixels that mdss reads, and to work at the same scale."""

    path: str
    width: int
    height: int
    mpp: float
    openslide: bool
    series: int | None
    plugin: dict[str, float]
    layers: str | None

    @classmethod
    def of(cls, slide: Slide, detection: DetectionSettings, layers: Path | None = None) -> Self:
        return cls(
            str(located(slide.path)),
            slide.width,
            slide.height,
            slide.mpp,
            slide.opened_by_openslide,
            slide.series,
            {"requestedPixelSizeMicrons": detection.downsample(slide.mpp) * slide.mpp},
            str(layers.absolute()) if layers else None,
        )


def script_settings(
    detection: DetectionSettings,
    classes: ClassSettings,
    classifier: Path | None,
    images: Mapping[str, ScriptImage] | None = None,
) -> dict[str, object]:
    """`images` are those of a QuPath project, by their entry's ID."""
    return {
        "format": FORMAT,
        "plugin": plugin_parameters(detection),
        "stains": detection.model_dump(include={"hematoxylin", "eosin", "background"}),
        "classifier": str(classifier.absolute()) if classifier else None,
        "class_names": CLASS_NAMES,
        "mark": int(ID_PREFIX.rstrip("-"), 16),
        "proposal_class": PROPOSED_TUMOR_REGION,
        "label_classes": _label_classes(classes),
        "features": PAPER_MEASUREMENTS,
        "layers": LAYER_FILES,
        "region_classes": list(REGION_CLASSES),
        "about_layers": ABOUT,
        "tissue_layer": TISSUE_LAYER,
        "tissue_class": TISSUE,
        "images": images or {},
    }


def plugin_parameters(detection: DetectionSettings) -> dict[str, object]:
    return {
        "detectionImageBrightfield": DETECTION_IMAGES[detection.image],
        "requestedPixelSizeMicrons": detection.pixel_size_um,
        "backgroundRadiusMicrons": detection.background_radius_um,
        "backgroundByReconstruction": detection.background_by_reconstruction,
        "medianRadiusMicrons": detection.median_radius_um,
        "sigmaMicrons": detection.sigma_um,
        "minAreaMicrons": detection.min_area_um2,
        "maxAreaMicrons": detection.max_area_um2,
        "threshold": detection.threshold,
        "maxBackground": detection.max_background,
        "watershedPostProcess": detection.split_by_shape,
        "cellExpansionMicrons": detection.cell_expansion_um,
        "includeNuclei": True,
        "smoothBoundaries": detection.smooth_boundaries,
        "makeMeasurements": True,
    }


def install_scripts(folder: Path, settings: Mapping[str, object]) -> None:
    """Copy the scripts, with their settings, to where QuPath's script editor can run them."""
    for script in SCRIPTS.rglob("*.groovy"):
        write_text(folder / script.relative_to(SCRIPTS), script.read_text(encoding="utf-8"))
    write_json(folder / SETTINGS_FILE, settings)


def _label_classes(classes: ClassSettings) -> dict[str, str]:
    """Lower-case names of the classes that label cells. An area called Ignore is no label."""
    usual = [name for names in USUAL_NAMES.values() for name in names if name != "ignore"]
    spellings = [name + ending for name in usual for ending in ("", "s", " cell", " cells")]
    names = [*spellings, *classes.tumor, *classes.immune, *classes.other]
    codes = {name.lower(): class_code(name, classes) for name in names}
    return {name: CLASS_NAMES[code] for name, code in codes.items() if code is not None}
