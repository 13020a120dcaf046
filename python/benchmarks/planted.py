"""Can the model find signals planted in real tissue? These are not clinical outcomes.

    cd python && python -m benchmarks.planted [SCENARIO ...] [--seeds N ...]

Each source patient of the labelled breast images becomes one patient, in the training or the test
cohort. Checkpoints are kept in bench/planted, so a stopped benchmark goes on; delete that folder
after a change to the network.
"""

import argparse
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage
from skimage.color import rgb_from_hed

from benchmarks.timing import DATA, SCRATCH
from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.table import Cells
from mdss.model.patients import Patient
from mdss.model.training import train_model
from mdss.model.voting import predict_patient
from mdss.sampling.sampled import SampledSlide
from mdss.sampling.sampler import sample_slide
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.settings.training import TrainingSettings
from mdss.stats.roc import auc
from tests.support.array_slides import slide_from_array

SCENARIOS = ("lymphocytes", "pixels", "shuffled", "confounded")
SEEDS = (0, 1, 2)
SOURCE_MPP, MPP = 0.5, 1.25
HEIGHT, WIDTH = 500, 1000  # two tiles, so at most 12 sequences a patient
CLASS_OF_LABEL = np.array([OTHER, IMMUNE, TUMOR, OTHER], np.int8)
PIGMENT_DENSITY = np.array([0.5, 0.8, 1.1])  # brown
PIGMENT_COVER = 0.04
COARSE_UM, FINE_UM = 2.5, 0.5
STAIN_SHIFT = 1.3


@dataclass(frozen=True)
class Source:
    patient: str
    rgb: np.ndarray  # at MPP
    cells: Cells

    @property
    def lymphocyte_density(self) -> float:
        return (self.cells.classes == IMMUNE).sum() / self.rgb[..., 0].size


def read_sources() -> list[Source]:
    """One image of each patient, with the cells that the data set's authors labelled."""
    images = {path.name[:12]: path for path in sorted(DATA.glob("labelled_cells/images/*.png"))}
    sources = []
    for patient, path in images.items():
        image = Image.open(path).convert("RGB")
        size = [round(side * SOURCE_MPP / MPP) for side in image.size]
        labels = path.parents[1] / "labels" / f"{path.stem}_gt_class_coords.txt"
        y, x, label = np.loadtxt(labels, ndmin=2).T
        cells = Cells(x * SOURCE_MPP / MPP, y * SOURCE_MPP / MPP, CLASS_OF_LABEL[label.astype(int)])
        sources.append(Source(patient, np.asarray(image.resize(size, Image.Resampling.BOX)), cells))
    return sources


def mirrored(source: Source) -> tuple[np.ndarray, Cells]:
    """Fill a slide with mirror images of the source and of its cells."""
    high, wide = source.rgb.shape[:2]
    rgb = np.pad(source.rgb, [(0, HEIGHT), (0, WIDTH), (0, 0)], "symmetric")[:HEIGHT, :WIDTH]

    def copies(values, side, length):
        steps = range(-(-length // side))
        return [i * side + (side - values if i % 2 else values) for i in steps]

    xs, ys = copies(source.cells.x, wide, WIDTH), copies(source.cells.y, high, HEIGHT)
    x, y = np.concatenate([(x, y) for x in xs for y in ys], axis=1)
    cells = Cells(x, y, np.tile(source.cells.classes, len(xs) * len(ys)))
    return rgb, cells.take((x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT))


def pigmented(rgb, coarse, random):
    """Add the same amount of pigment as clumps or as dust, so that mean colour tells nothing."""
    grain = (COARSE_UM if coarse else FINE_UM) / MPP
    noise = ndimage.gaussian_filter(random.standard_normal(rgb.shape[:2]), grain)
    covered = noise > np.quantile(noise, 1 - PIGMENT_COVER)
    return (rgb * np.exp(covered[..., None] * -PIGMENT_DENSITY)).astype(np.uint8)


def restained(rgb, bluer):
    """More hematoxylin and less eosin, or the reverse, by colour deconvolution."""
    shift = STAIN_SHIFT if bluer else 1 / STAIN_SHIFT
    mixing = np.linalg.solve(rgb_from_hed, np.diag([shift, 1 / shift, 1]) @ rgb_from_hed)
    return (255 * np.exp(np.log(np.maximum(rgb, 1) / 255) @ mixing)).clip(0, 255).astype(np.uint8)


def build_cohorts(scenario, seed, folder):
    """The training and the test patients, half of the sources each."""
    random = np.random.default_rng([seed, SCENARIOS.index(scenario)])
    sources = read_sources()
    density = np.array([source.lymphocyte_density for source in sources])
    labels = density < np.median(density)
    if scenario in ("pixels", "shuffled"):
        labels = random.permutation(labels)
    cohorts = [], []
    for rank, i in enumerate(np.lexsort((random.random(len(labels)), labels))):
        name, label, testing = sources[i].patient, bool(labels[i]), rank % 2
        rgb, cells = mirrored(sources[i])
        if scenario == "pixels":
            rgb = pigmented(rgb, label, random)
        if scenario == "confounded":
            rgb = restained(rgb, rank // 2 % 2 if testing else label)
        sample_slide(
            slide_from_array(rgb, MPP),
            cells,
            shapely.box(0, 0, WIDTH, HEIGHT),
            folder / name,
            name=name,
            sampling=SamplingSettings(seed=seed),
            features=FeatureSettings(),
        )
        cohorts[testing].append(Patient(name, [SampledSlide(folder / name)], label))
    return cohorts


def run(scenario, seed):
    with tempfile.TemporaryDirectory() as temporary:
        train, test = build_cohorts(scenario, seed, Path(temporary))
        work = SCRATCH / "planted" / f"{scenario}-{seed}"
        settings = TrainingSettings(seed=seed, regional_features=scenario != "pixels")
        model, _ = train_model(train, settings, work, announce=print)
        predictions = [(predict_patient(model, patient), patient.label) for patient in test]
    called = [(p.score, p.features_only, label) for p, label in predictions if not p.no_call]
    scores, features_only, labels = map(np.array, zip(*called, strict=True))
    area = auc(scores, labels)
    return {
        "auc": area.value,
        "low": area.low,
        "high": area.high,
        "features_only": auc(features_only, labels).value,
        "trained": model.card.recurrent + model.card.favourable,
        "tested": len(called),
        "unfamiliar": sum(p.score is not None for p, _ in predictions) - len(called),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS, metavar="SCENARIO")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS, metavar="N")
    arguments = parser.parse_args()
    for seed, scenario in itertools.product(arguments.seeds, arguments.scenarios):
        figures = (f"{name} {value:.3g}" for name, value in run(scenario, seed).items())
        print(f"{scenario}, seed {seed}:", *figures, flush=True)


if __name__ == "__main__":
    main()
