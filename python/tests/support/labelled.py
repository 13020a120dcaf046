"""Small drawn sections with their cells' true classes, saved as users' labels are."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import tifffile

from mdss.cells.classes import CLASS_NAMES
from mdss.demo.cohorts import STAINS
from mdss.demo.drawing import MPP, draw_section
from mdss.demo.tissue import lay_out
from tests.support.cells import feature, polygon, write_features
from tests.support.slides import write_tiff

PUMA_IMAGES, PUMA_NUCLEI = "01_training_dataset_tif_ROIs", "01_training_dataset_geojson_nuclei"
PUMA_NAMES = ("nuclei_tumor", "nuclei_lymphocyte", "nuclei_stroma")
PUMA_MPP = 0.23


@dataclass(frozen=True)
class Drawn:
    rgb: np.ndarray
    points: np.ndarray
    classes: np.ndarray


@cache
def drawn(seed):
    random = np.random.default_rng(seed)
    section = lay_out((340.0, 340.0), -1.0, random)
    rgb = draw_section(section, STAINS["site-a"], random)
    return Drawn(rgb, np.column_stack([section.x, section.y]) / MPP, section.classes)


def point_features(image, names=CLASS_NAMES, every=1):
    return [
        feature({"type": "MultiPoint", "coordinates": points[::every].tolist()}, name)
        for code, name in enumerate(names)
        if name and len(points := image.points[image.classes == code])
    ]


def write_labelled(folder, name, seed, features=point_features, mpp=MPP):
    folder.mkdir(parents=True, exist_ok=True)
    write_tiff(folder / f"{name}.tif", drawn(seed).rgb, mpp)
    return write_features(folder / f"{name}.geojson", features(drawn(seed)))


def write_puma(root, names=("primary_roi_001", "metastatic_roi_001")):
    """The set's four folders. Its TIFFs are RGBA, and state a print resolution."""
    tissue, context = "01_training_dataset_geojson_tissue", "01_training_dataset_tif_context_ROIs"
    for folder in (PUMA_IMAGES, PUMA_NUCLEI, tissue, context):
        (root / folder).mkdir(parents=True)
    ring = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 2.5 / PUMA_MPP
    for seed, name in enumerate(f"training_set_{name}" for name in names):
        image = drawn(seed)
        pixels = (np.arange(0, len(image.rgb), PUMA_MPP / MPP)).astype(int)
        rgba = np.pad(image.rgb[pixels][:, pixels], ((0, 0), (0, 0), (0, 1)), constant_values=255)
        tifffile.imwrite(root / PUMA_IMAGES / f"{name}.tif", rgba, resolution=(300, 300))
        nuclei = [
            feature(polygon((point * MPP / PUMA_MPP + ring).tolist()), PUMA_NAMES[code])
            for point, code in zip(image.points, image.classes, strict=True)
        ]
        write_features(root / PUMA_NUCLEI / f"{name}_nuclei.geojson", nuclei)
        outline = feature(polygon((ring * 50 + 600).tolist()), "tissue_tumor")
        write_features(root / tissue / f"{name}_tissue.geojson", [outline])
        write_tiff(root / context / f"{name}_context.tif", image.rgb, None)
    return root
