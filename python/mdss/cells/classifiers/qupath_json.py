"""The layout of QuPath's object classifier file (0.2 onwards), under QuPath's own keys."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from mdss.cells.classifiers.classifier import Origin

# Each is far above what QuPath's training dialog is ever asked for.
MAX_FEATURES, MAX_CLASSES, MAX_TREES, MAX_LAYER_SIZE = 4096, 256, 10_000, 4096

Index = Annotated[int, Meta(ge=0, lt=MAX_FEATURES)]


class Split(Struct, gc=False):
    var: Index
    le: float


class Node(Struct, gc=False, omit_defaults=True):
    depth: int
    value: float
    norm_class_idx: Index
    splits: tuple[Split, ...] = ()


class Tree(Struct):
    nodes: Annotated[list[Node], Meta(min_length=1)]


class RTrees(Struct):
    var_count: int
    class_labels: Annotated[list[Index], Meta(max_length=MAX_CLASSES)]
    trees: Annotated[list[Tree], Meta(min_length=1, max_length=MAX_TREES)]


class AnnMlp(Struct):
    layer_sizes: Annotated[list[Annotated[int, Meta(gt=0, le=MAX_LAYER_SIZE)]], Meta(min_length=2)]
    activation_function: Literal["SIGMOID_SYM"]  # the only one that QuPath trains
    f_param1: float
    f_param2: float
    input_scale: list[float]
    output_scale: list[float]
    weights: list[list[float]]


class StatModel(Struct):
    """OpenCV's model, which QuPath 0.2 wrote in place of this wrapper."""

    opencv_ml_rtrees: RTrees | None = None
    opencv_ml_ann_mlp: AnnMlp | None = None


class Model(Struct):
    kind: str = field(name="class")
    statmodel: Raw


class Normalizer(Struct, rename="camel"):
    offsets: list[float]
    scales: list[float]
    missing_value: float = float("nan")


class Matrix(Struct):
    rows: int
    cols: int
    data: list[float]


class StoredMatrix(Struct):
    mat: Matrix


class Pca(Struct):
    mean: StoredMatrix
    eigenvectors: StoredMatrix
    eigenvalues: StoredMatrix
    normalize: bool = True


class TaggedExtractor(Struct, tag_field="feature_extractor_type", rename="camel"):
    """Its class name tells one extractor from another."""


class DefaultFeatureExtractor(TaggedExtractor):
    measurements: Annotated[list[str], Meta(min_length=1, max_length=MAX_FEATURES)]


class NormalizedFeatureExtractor(TaggedExtractor):
    feature_extractor: "Extractor"
    normalizer: Normalizer


class PCAProjectFeatureExtractor(TaggedExtractor):
    feature_extractor: "Extractor"
    pca: Pca


Extractor = DefaultFeatureExtractor | NormalizedFeatureExtractor | PCAProjectFeatureExtractor


class PathClass(Struct, rename="camel"):
    """A derived class is a list of names, or up to QuPath 0.3 a name and its parent."""

    name: str = ""
    names: list[str] = []
    parent_class: "PathClass | None" = None

    def full_name(self) -> str:
        own = ": ".join(self.names) or self.name
        parent = self.parent_class.full_name() if self.parent_class else ""
        return f"{parent}: {own}" if parent else own


class Header(Struct):
    """Read first, so that a file of another kind or from a newer mdss is named as such."""

    object_classifier_type: str = ""
    pixel_classifier_type: str = ""
    mdss: Origin = Origin()  # QuPath ignores a key that it does not know


class ObjectClassifier(Struct, rename="camel"):
    feature_extractor: Extractor
    classifier: Model
    path_classes: Annotated[list[str | PathClass], Meta(min_length=2, max_length=MAX_CLASSES)]
    request_probability_estimate: bool = False
