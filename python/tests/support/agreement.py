"""QuPath's recorded runs, and how closely the built-in detector repeats them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.exports import read_export
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.table import Cells, concatenate
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.slides.opening import open_slide
from mdss.watershed.detect import detect_cells

MATCH_UM = 2.0
SETTING_NAMES = {
    "requestedPixelSizeMicrons": "pixel_size_um",
    "backgroundRadiusMicrons": "background_radius_um",
    "backgroundByReconstruction": "background_by_reconstruction",
    "medianRadiusMicrons": "median_radius_um",
    "sigmaMicrons": "sigma_um",
    "minAreaMicrons": "min_area_um2",
    "maxAreaMicrons": "max_area_um2",
    "threshold": "threshold",
    "maxBackground": "max_background",
    "watershedPostProcess": "split_by_shape",
    "cellExpansionMicrons": "cell_expansion_um",
    "smoothBoundaries": "smooth_boundaries",
}


@dataclass(frozen=True)
class Reference:
    """One run of QuPath: what it was given, and where its cells are kept."""

    name: str
    image: Path
    mpp: float
    region: shapely.Geometry | None
    settings: DetectionSettings
    output: Path

    @property
    def downsample(self) -> float:
        return self.settings.downsample(self.mpp)

    def agreement(self, workers: int = 1) -> "Agreement":
        return compare(self.builtin_cells(workers), self.qupath_cells(), self.mpp)

    def qupath_cells(self) -> Cells:
        if self.output.name.endswith(".csv.gz"):
            x, y, area = np.loadtxt(self.output, delimiter=",", skiprows=1, unpack=True)
            return Cells(x, y, np.zeros(len(x), np.int8), {NUCLEUS_AREA: area})
        classes = ClassSettings()
        return concatenate(
            read_export(self.output, mpp=self.mpp, classes=classes, require_classes=False)
        )

    def builtin_cells(self, workers: int = 1) -> Cells:
        with open_slide(self.image, mpp=self.mpp) as slide:
            return concatenate(detect_cells(slide, self.region, self.settings, workers=workers))


@dataclass(frozen=True)
class Agreement:
    ours: Cells
    theirs: Cells
    our_matches: np.ndarray
    their_matches: np.ndarray

    @property
    def f1(self) -> float:
        return 2 * len(self.our_matches) / (len(self.ours) + len(self.theirs))

    def same_class(self) -> float:
        """The share of matched cells to which the shipped forest gives one class."""
        forest = load_classifier(None, ClassSettings())
        ours, theirs = self.ours.take(self.our_matches), self.theirs.take(self.their_matches)
        return float(np.mean(forest.classify(ours, None) == forest.classify(theirs, None)))

    def median_errors(self) -> dict[str, float]:
        """The relative error of each measurement that QuPath recorded, over the matched cells."""
        errors = {}
        for name, values in self.theirs.measurements.items():
            theirs, ours = values[self.their_matches], self.ours.measurement(name)[self.our_matches]
            same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            with np.errstate(divide="ignore", invalid="ignore"):
                error = np.where(same, 0, abs((ours - theirs) / theirs))
            errors[name] = float(np.median(np.nan_to_num(error, nan=np.inf)))
        return errors


def compare(ours: Cells, theirs: Cells, mpp: float) -> Agreement:
    """Pair the nuclei one to one, nearest first."""
    trees = [KDTree(np.column_stack([cells.x, cells.y])) for cells in (ours, theirs)]
    near = trees[0].sparse_distance_matrix(trees[1], MATCH_UM / mpp, output_type="ndarray")
    pairs, taken = {}, set()
    for our, their, _ in np.sort(near, order="v").tolist():
        if our not in pairs and their not in taken:
            pairs[our] = their
            taken.add(their)
    return Agreement(ours, theirs, np.array(list(pairs)), np.array(list(pairs.values())))


def load_reference(parameters: Path) -> Reference:
    """A run from the record of its parameters, in `detections/` or `whole_slides/`."""
    data, name = parameters.parents[2], parameters.name.removesuffix(".params.json")
    record = json.loads(parameters.read_text())
    region, output = None, parameters.with_name(f"{name}.geojson.gz")
    if "region_xywh" in record:
        x, y, width, height = record["region_xywh"]
        region = shapely.box(x, y, x + width, y + height)
    if parameters.parent.name == "whole_slides":
        image, output = data / "slides" / f"{name}.svs", output.with_name(f"{name}.nuclei.csv.gz")
        outline = output.with_name(f"{name}.tissue.geojson").read_text()
        region = shapely.union_all(shapely.get_parts(shapely.from_geojson(outline)))
    elif name.startswith("cmu"):
        image = data / "small_slides" / "CMU-1-Small-Region.svs"
    elif name.startswith("OS-1"):
        image = data / "small_slides" / "OS-1-detail.ome.tif"
    elif name.startswith("TCGA"):
        image = data / "labelled_cells" / "images" / f"{name}.png"
    else:
        image = data / "melanoma" / f"{name}.png"
    mpp = float(np.mean(record["pixel_size_um"]))
    return Reference(name, image, mpp, region, _recorded_settings(record), output)


def _recorded_settings(record: dict) -> DetectionSettings:
    given = record.get("params") or record["params_other_than_default"]
    values = {SETTING_NAMES[key]: value for key, value in given.items() if key in SETTING_NAMES}
    if given["detectionImageBrightfield"] == "Optical density sum":
        values["image"] = "optical density sum"
    if "Values 1" in record["stains"]:
        keys = {"hematoxylin": "Values 1", "eosin": "Values 2", "background": "Background"}
        values |= {name: record["stains"][key].split() for name, key in keys.items()}
    return DetectionSettings(round_downsample=False, **values)


def references(data: Path, folder: str) -> list[Reference]:
    return [load_reference(path) for path in sorted(data.glob(f"qupath/{folder}/*.params.json"))]
