"""Running a classifier in QuPath's format, with the labels that QuPath would give."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.class_names import class_code, unknown_classes
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.classifiers import qupath_json as stored
from mdss.cells.classifiers.classifier import FORMAT, Classifier
from mdss.cells.classifiers.trees import Trees
from mdss.cells.table import Cells
from mdss.errors import MdssError
from mdss.files import require_format
from mdss.settings.cells import ClassSettings

if TYPE_CHECKING:
    from mdss.slides.slide import Slide

CELLS_AT_ONCE = 8192  # bounds the memory of a wide network's layers

Scorer = Callable[[Floats], Floats | Ints]


@dataclass(frozen=True)
class QuPathClassifier(Classifier):
    kind = "qupath"
    measurements: list[str]
    extractor: stored.Extractor
    score: Scorer  # one column an output
    codes: Ints  # the class code of each output

    def classify(self, cells: Cells, slide: "Slide | None" = None) -> Ints:
        codes = np.empty(len(cells), np.int8)
        if len(cells):
            self._require_measurements(cells)
        for start in range(0, len(cells), CELLS_AT_ONCE):
            part = slice(start, start + CELLS_AT_ONCE)
            columns = [cells.measurements[name][part] for name in self.measurements]
            codes[part] = self.classify_rows(np.array(columns, np.float32).T)
        return codes

    def classify_rows(self, measurements: Floats) -> Ints:
        # An infinite measurement makes NaN on the way, as it does in QuPath.
        with np.errstate(all="ignore"):
            scores = self.score(_extract(self.extractor, measurements))
        undecided = np.isnan(scores).any(axis=1)
        return np.where(undecided, UNCLASSIFIED, self.codes[scores.argmax(axis=1)])

    def _require_measurements(self, cells: Cells) -> None:
        """QuPath itself would go on, and give all such cells one class."""
        missing = [name for name in self.measurements if name not in cells.measurements]
        if missing:
            raise MdssError(
                f"{self.path}: the cells lack {len(missing)} of the {len(self.measurements)} "
                f"measurements that this classifier needs, such as {missing[0]!r}"
            )
        blank = np.arange(len(cells))
        for name in self.measurements:
            blank = blank[np.isnan(cells.measurements[name][blank])]
        if len(blank):
            raise MdssError(
                f"{self.path}: {len(blank)} cells have none of the measurements that this "
                "classifier needs"
            )


def parse_qupath_classifier(content: bytes, path: Path, classes: ClassSettings) -> QuPathClassifier:
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        header = msgspec.json.decode(content, type=stored.Header)
        _require_supported(header, path)
        file = msgspec.json.decode(content, type=stored.ObjectClassifier)
        measurements = _measurement_names(file.feature_extractor)
        # Trying one blank cell shows whether the sizes of all the parts agree.
        blank = np.zeros((1, len(measurements)), np.float32)
        with np.errstate(all="ignore"):
            features = _extract(file.feature_extractor, blank)
            score, outputs = _read_model(file, features.shape[1], path)
            score(features)
        names = [file.path_classes[output] for output in outputs]
        codes = np.array([_code(name, classes, path) for name in names], np.int8)
    except (msgspec.DecodeError, ValueError, IndexError, OverflowError, RecursionError) as error:
        raise MdssError(f"{path}: not a valid QuPath object classifier: {error}") from None
    tissue = header.mdss.tissue
    return QuPathClassifier(path, tissue, measurements, file.feature_extractor, score, codes)


def _require_supported(header: stored.Header, path: Path) -> None:
    require_format(path, header.mdss.format, FORMAT)
    if header.pixel_classifier_type:
        raise MdssError(f"{path}: a pixel classifier; cells need an object classifier")
    if not header.object_classifier_type:
        raise MdssError(f"{path}: not a QuPath object classifier (no object_classifier_type)")
    if header.object_classifier_type != "OpenCVMLClassifier":
        raise _unsupported(path, repr(header.object_classifier_type))


def _unsupported(path: Path, what: str) -> MdssError:
    return MdssError(
        f"{path}: mdss runs QuPath's random trees (RTrees) and neural networks (ANN_MLP), not "
        f"{what}; train one of those, or classify in QuPath and give mdss the exported cells"
    )


def _code(path_class: str | stored.PathClass, classes: ClassSettings, path: Path) -> int:
    name = path_class if isinstance(path_class, str) else path_class.full_name()
    if name.endswith("*"):  # QuPath leaves the cells of such a class unclassified
        return UNCLASSIFIED
    code = class_code(name, classes)
    if code is None:
        raise unknown_classes(path, [name])
    return code


def _measurement_names(extractor: stored.Extractor) -> list[str]:
    if isinstance(extractor, stored.DefaultFeatureExtractor):
        return extractor.measurements
    return _measurement_names(extractor.feature_extractor)


def _extract(extractor: stored.Extractor, measurements: Floats) -> Floats:
    """The model's input. Each step rounds to float32, as QuPath's buffers do."""
    if isinstance(extractor, stored.DefaultFeatureExtractor):
        return measurements
    features = _extract(extractor.feature_extractor, measurements)
    if isinstance(extractor, stored.NormalizedFeatureExtractor):
        return _normalize(extractor.normalizer, features)
    return _project(extractor.pca, features)


def _normalize(normalizer: stored.Normalizer, features: Floats) -> Floats:
    offsets, scales = np.reshape([normalizer.offsets, normalizer.scales], (2, features.shape[1]))
    values = (features + offsets) * scales
    return np.where(np.isfinite(values), values, normalizer.missing_value).astype(np.float32)


def _project(pca: stored.Pca, features: Floats) -> Floats:
    width = features.shape[1]
    mean = np.array(pca.mean.mat.data, np.float32).reshape(width)
    axes = np.array(pca.eigenvectors.mat.data, np.float32).reshape(pca.eigenvectors.mat.rows, width)
    projected: Floats = ((features - mean).astype(np.float64) @ axes.T).astype(np.float32)
    if pca.normalize:
        # QuPath computes eigenvalue + 1e-5 but drops the sum, so the plain root divides.
        projected /= np.sqrt(np.array(pca.eigenvalues.mat.data, np.float32).reshape(len(axes)))
    return projected


def _read_model(
    file: stored.ObjectClassifier, feature_count: int, path: Path
) -> tuple[Scorer, list[int]]:
    """The model, and for each of its outputs an index into the file's classes."""
    kind, content = file.classifier.kind, file.classifier.statmodel
    if kind not in ("RTrees", "ANN_MLP"):
        raise _unsupported(path, repr(kind))
    wrapper = msgspec.json.decode(content, type=stored.StatModel)
    if kind == "RTrees":
        forest = wrapper.opencv_ml_rtrees or msgspec.json.decode(content, type=stored.RTrees)
        if forest.var_count != feature_count:
            raise ValueError(f"its trees take {forest.var_count} features, not {feature_count}")
        trees = Trees.flatten(forest.trees, feature_count, len(forest.class_labels))
        return trees.scores, forest.class_labels
    if file.request_probability_estimate:
        raise _unsupported(path, "a network that gives a cell several classes")
    network = wrapper.opencv_ml_ann_mlp or msgspec.json.decode(content, type=stored.AnnMlp)
    layers = [
        np.reshape(weights, (inputs + 1, outputs))
        for weights, (inputs, outputs) in zip(
            network.weights, pairwise(network.layer_sizes), strict=True
        )
    ]
    return partial(_run_perceptron, network, layers), list(range(network.layer_sizes[-1]))


def _run_perceptron(network: stored.AnnMlp, layers: list[Floats], features: Floats) -> Floats:
    """OpenCV's forward pass. A layer's last row is its bias."""
    values = _rescale(features, network.input_scale)
    for layer in layers:
        sums = values @ layer[:-1] + layer[-1]
        values = network.f_param2 * np.tanh(network.f_param1 * sums / 2)
    # Outputs that saturate tie in float32, and QuPath then takes the first.
    return _rescale(values, network.output_scale).astype(np.float32)


def _rescale(values: Floats, pairs: list[float]) -> Floats:
    scale, shift = np.reshape(pairs, (values.shape[1], 2)).T
    return np.asarray(values * scale + shift)
