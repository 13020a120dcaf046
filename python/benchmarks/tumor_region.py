"""How much of each reference image the proposed tumor region takes in.

Run as `python -m benchmarks.tumor_region` from python/. Pictures go to bench/tumor_region/.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from benchmarks.timing import DATA, SCRATCH
from mdss.cells.classes import TUMOR
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.table import Cells, concatenate
from mdss.cells.tumor_region import propose_tumor_region
from mdss.report import pictures
from mdss.settings.cells import ClassSettings, TumorRegionSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import Survey, survey_slide
from mdss.watershed.detect import detect_cells

SLIDES = {
    "small_slides/CMU-1-Small-Region.svs": None,
    "slides/breast_40x.svs": None,
    "slides/colon_20x.svs": None,
    "melanoma/training_set_metastatic_roi_094.tif": 0.23,
    "melanoma/metastatic_roi_076_halfres.png": 0.5,
}
THICKNESSES_UM = (250, 300, 350, 400, 450)
LABELLED_TUMOR = 2  # BRCA-M2C's code for tumor or epithelial cells
RICH_CELLS, POOR_CELLS = 100, 10
CLASSIFIER = load_classifier(None, ClassSettings())


@dataclass(frozen=True)
class Case:
    cells: Cells
    survey: Survey
    mpp: float

    @classmethod
    def of(cls, path: Path, mpp: float | None) -> "Case":
        with open_slide(path, mpp=mpp) as slide:
            survey = survey_slide(slide, TissueSettings(), QualitySettings())
            cells = concatenate(
                Cells(batch.x, batch.y, CLASSIFIER.classify(batch, slide))
                for batch in detect_cells(slide, survey.tissue_region(), DetectionSettings())
            )
            return cls(cells, survey, slide.mpp)

    def region(self, **settings):
        settings = TumorRegionSettings(**settings)
        return propose_tumor_region(self.cells, self.survey, self.mpp, settings)

    def tissue_share(self, **settings) -> float:
        return self.region(**settings).area / self.survey.tissue_region().area


def draw(case: Case, path: Path) -> None:
    view = pictures.View.of((0, 0, *case.survey.size), 1200)
    tumor = case.cells.take(case.cells.classes == TUMOR)
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures.stacked(
        view.show(case.survey.thumbnail, case.survey.downsample),
        pictures.cells_layer(view, tumor),
        pictures.region_layer(view, case.region(), pictures.TUMOR_REGION_COLOR),
    ).save(path)


def main() -> None:
    print(f"| Image | Cells called tumor | In the region | Tissue in it at {THICKNESSES_UM} um |")
    for name, mpp in SLIDES.items():
        case = Case.of(DATA / name, mpp)
        tumor = case.cells.take(case.cells.classes == TUMOR)
        inside = shapely.intersects_xy(case.region(), tumor.x, tumor.y).mean()
        shares = ", ".join(f"{case.tissue_share(min_thickness_um=t):.0%}" for t in THICKNESSES_UM)
        print(f"| {Path(name).stem} | {len(tumor):,} | {inside:.0%} | {shares} |")
        draw(case, SCRATCH / "tumor_region" / f"{Path(name).stem}.png")

    rich, poor = [], []
    for path in sorted((DATA / "labelled_cells" / "images").iterdir()):
        (labels,) = (DATA / "labelled_cells" / "labels").glob(f"{path.stem}*")
        y, x, codes = np.loadtxt(labels, ndmin=2).T
        x, y = x[codes == LABELLED_TUMOR], y[codes == LABELLED_TUMOR]
        if len(x) >= RICH_CELLS:
            rich.append(shapely.intersects_xy(Case.of(path, 0.5).region(), x, y).mean())
        elif len(x) < POOR_CELLS:
            poor.append(not Case.of(path, 0.5).region().is_empty)
    print(
        f"{len(rich)} images with {RICH_CELLS} or more labelled tumor cells: the region holds "
        f"{np.mean(rich):.0%} of those on average, and most in {sum(np.array(rich) > 0.5)} images"
    )
    print(f"{len(poor)} images with fewer than {POOR_CELLS}: {sum(poor)} get a region")


if __name__ == "__main__":
    main()
