"""Growing the paper's forest, and one that a change of stain disturbs less."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from mdss.arrays import Floats, Ints
from mdss.cells.classes import IMMUNE
from mdss.cells.classifiers.classifier import Origin
from mdss.cells.classifiers.examples import Example, class_weights
from mdss.cells.classifiers.forest_export import export_forest
from mdss.cells.measurements import MEASUREMENTS, PAPER_MEASUREMENTS, STAINS
from mdss.cells.table import concatenate

# Together these keep the file near 3 MB and a whole slide's vote under a second.
TREES, MAX_LEAVES = 64, 400
MIN_CELLS_IN_LEAF = 5
CLASS_BALANCE = 0.5
# Each tree draws this many from a pool of varied copies of the cells.
CELLS_A_TREE, POOL_CELLS = 25_000, 300_000
# The widest factors by which both stains, each stain alone, and lengths are varied.
STRENGTH, EACH_STAIN, SCALE = 2.0, 1.5, 1.1
# Lymphocytes packed in a dense field are outlined smaller, and their neighbours darken what is
# measured as cytoplasm. Few are labelled so, and a forest would take such a field for debris.
PACKED_SHARE, PACKED_SCALE, PACKED_DENSITY = 0.25, 0.75, 0.5
# Bounds the paper's forest, whose trees grow with the data.
MAX_PAPER_CELLS = 200_000


def fit_paper_forest(examples: Sequence[Example], origin: Origin, seed: int, workers: int) -> bytes:
    """The paper gives no parameters, so these are QuPath's defaults."""
    names, rows, labels = _table(examples, PAPER_MEASUREMENTS)
    forest = RandomForestClassifier(
        50,
        max_depth=25,
        min_samples_split=10,
        max_samples=min(len(labels), MAX_PAPER_CELLS),
        random_state=seed,
        n_jobs=workers,
    )
    return export_forest(forest.fit(rows, labels), names, origin)


def fit_forest(examples: Sequence[Example], origin: Origin, seed: int, workers: int) -> bytes:
    names, rows, labels = _table(examples, MEASUREMENTS)
    random = np.random.default_rng(seed)
    copies = np.resize(random.permutation(len(labels)), min(POOL_CELLS, 20 * len(labels)))
    weights = class_weights(labels, CLASS_BALANCE)
    forest = RandomForestClassifier(
        TREES,
        max_leaf_nodes=MAX_LEAVES,
        min_samples_leaf=MIN_CELLS_IN_LEAF,
        max_samples=min(CELLS_A_TREE, len(copies) // 4),
        class_weight={code: weights[code] for code in set(labels.tolist())},
        random_state=seed,
        n_jobs=workers,
    )
    forest.fit(vary(rows[copies], labels[copies], names, random), labels[copies])
    return export_forest(forest, names, origin)


def vary(rows: Floats, labels: Ints, names: Sequence[str], random: np.random.Generator) -> Floats:
    """The measurements that each cell would have under another stain and at another size."""

    def factors(widest: float) -> Floats:
        return widest ** random.uniform(-1, 1, (len(rows), 1)).astype(np.float32)

    packed = (labels == IMMUNE) & (random.random(len(rows)) < PACKED_SHARE)
    packing = (packed * random.random(len(rows), np.float32))[:, None]
    scale = factors(SCALE) * PACKED_SCALE**packing
    varied: Floats = rows * scale ** np.array([_dimension(name) for name in names], np.float32)
    varied[:, [_is_hematoxylin_level(name) for name in names]] += PACKED_DENSITY * packing
    strength = factors(STRENGTH)
    for stain in STAINS:
        varied[:, [stain in name for name in names]] *= strength * factors(EACH_STAIN)
    return varied


def _is_hematoxylin_level(name: str) -> bool:
    return "Hematoxylin" in name and name.endswith(("mean", "max", "min"))


def _dimension(name: str) -> int:
    """The power of length in a measurement's unit."""
    if name.endswith(("Area", "sum")):
        return 2
    return 1 if name.endswith(("Perimeter", "caliper")) else 0


def _table(examples: Sequence[Example], wanted: Sequence[str]) -> tuple[list[str], Floats, Ints]:
    """Detection without cell expansion makes only the nucleus's measurements."""
    cells = concatenate(example.cells for example in examples)
    names = [name for name in wanted if name in cells.measurements]
    rows = np.column_stack([cells.measurements[name] for name in names])
    # QuPath sends NaN down the right branch, as it would a value above all others.
    return names, np.where(np.isfinite(rows), rows, np.float32(1e9)), cells.classes
