import gzip
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR, UNCLASSIFIED
from mdss.cells.classifiers.classifier import Origin
from mdss.cells.classifiers.forest_export import export_forest
from mdss.cells.classifiers.loading import MAX_FILE_MIB, load_classifier, parse_classifier
from mdss.cells.table import Cells
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

CLASSES = ClassSettings()
NAMES = ["a", "b", "c"]


def cells_of(rows, names=NAMES):
    rows = np.asarray(rows, np.float32).reshape(-1, len(names))
    place = np.zeros(len(rows))
    return Cells(place, place, place.astype(np.int8), dict(zip(names, rows.T, strict=True)))


def parse(file):
    return parse_classifier(json.dumps(file).encode(), Path("mine.json"), CLASSES)


def fitted(seed, labels=(TUMOR, IMMUNE, OTHER), trees=6):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(60, 3)).astype(np.float32)
    classes = np.resize(labels, 60)
    return RandomForestClassifier(trees, min_samples_leaf=2, random_state=seed).fit(rows, classes)


def forest_file(trees=2):
    return json.loads(export_forest(fitted(0, trees=trees), NAMES, Origin()))


def trees_of(file):
    return file["classifier"]["statmodel"]["opencv_ml_rtrees"]["trees"]


def stump_file():
    """Tumor where the first feature is at most 1, else immune."""
    file = forest_file()
    leaves = [{"depth": 1, "value": code, "norm_class_idx": code} for code in (0, 1)]
    trees_of(file)[:] = [{"nodes": [{**leaves[0], "splits": [{"var": 0, "le": 1.0}]}, *leaves]}]
    return file


def perceptron_file(random):
    sizes = [3, 4, 3]
    model = {
        "layer_sizes": sizes,
        "activation_function": "SIGMOID_SYM",
        "f_param1": 0.7,
        "f_param2": 1.3,
        "input_scale": random.normal(size=6).tolist(),
        "output_scale": [1.0, 0.0, 1.2, 0.1, 0.8, -0.1],
        "weights": [random.normal(size=size).tolist() for size in (16, 15)],
    }
    classifier = {"class": "ANN_MLP", "statmodel": {"opencv_ml_ann_mlp": model}}
    return {**forest_file(), "classifier": classifier}


def qupath_cells(path):
    with gzip.open(path) as file:
        cells = [feature["properties"] for feature in json.load(file)["features"]]
    names = list(cells[1]["measurements"])
    rows = [[float(cell["measurements"][name]) for name in names] for cell in cells]
    return cells_of(rows, names), [cell["classification"]["name"] for cell in cells]


def plain_perceptron(model, row):
    scale = model["input_scale"]
    values = [value * scale[2 * i] + scale[2 * i + 1] for i, value in enumerate(row)]
    for weights, size in zip(model["weights"], model["layer_sizes"][1:], strict=True):
        sums = [
            sum(value * weights[i * size + j] for i, value in enumerate([*values, 1]))
            for j in range(size)
        ]
        powers = [math.exp(-model["f_param1"] * total) for total in sums]
        values = [model["f_param2"] * (1 - power) / (1 + power) for power in powers]
    scale = model["output_scale"]
    return np.argmax(
        np.float32([v * scale[2 * j] + scale[2 * j + 1] for j, v in enumerate(values)])
    )


@pytest.mark.parametrize("normalisation", ["none", "mean_variance"])
def test_every_label_matches_qupaths(data, normalisation):
    folder = data / "qupath/classifiers"
    cells, expected = qupath_cells(folder / f"applied_{normalisation}.geojson.gz")
    classifier = load_classifier(folder / f"rtrees_{normalisation}.json", CLASSES)
    assert np.isnan(cells.measurements["Nucleus: Area"]).sum() == 27
    assert [CLASS_NAMES[code] for code in classifier.classify(cells, None)] == expected
    assert "does not record" in classifier.notice


def test_yales_network_follows_a_plain_forward_pass(data):
    path = data / "qupath/from_users/aung_melanoma_etil_ANNSEP24.json"
    cells, _ = qupath_cells(data / "qupath/classifiers/applied_none.geojson.gz")
    classifier = load_classifier(path, CLASSES)
    model = json.loads(path.read_text())["classifier"]["statmodel"]["opencv_ml_ann_mlp"]
    rows = np.nan_to_num([cells.measurements[name] for name in classifier.measurements]).T
    expected = [(IMMUNE, OTHER, OTHER, TUMOR)[plain_perceptron(model, r)] for r in rows.tolist()]
    assert classifier.classify(cells, None).tolist() == expected
    assert len(set(expected)) == 3


@pytest.mark.parametrize("name", ["bergold_phf1_rtrees.json", "biif_leukocyte_rtrees.json"])
def test_users_forests_need_their_classes_and_measurements(data, name):
    path = data / "qupath/from_users" / name
    with pytest.raises(MdssError, match=r"unknown cell class '(Negative|.*eukocyte)'.*\[classes\]"):
        load_classifier(path, CLASSES)
    mapped = ClassSettings(immune=("Positive", "Leukocyte"), other=("Negative", "Not-leukocyte"))
    cells, _ = qupath_cells(data / "qupath/classifiers/applied_none.geojson.gz")
    with pytest.raises(MdssError, match="the cells lack"):
        load_classifier(path, mapped).classify(cells, None)


@given(st.integers(0, 1000), st.sampled_from([(0, 1, 2), (1, 2), (0, 2)]))
def test_an_exported_forest_votes_as_its_trees_do(seed, labels):
    forest = fitted(seed, labels)
    # Values on a threshold and one float32 to either side, where rounding would show.
    edges = np.float32(np.concatenate([tree.tree_.threshold for tree in forest.estimators_]))
    values = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    rows = np.random.default_rng(seed).choice([*values, *[np.nan] * 20], (400, 3))
    rows = rows[~np.isnan(rows).all(axis=1)]
    votes = np.array([tree.predict(np.nan_to_num(rows, nan=1e9)) for tree in forest.estimators_])
    expected = [labels[np.bincount(column).argmax()] for column in votes.astype(int).T]
    classifier = parse_classifier(export_forest(forest, NAMES, Origin()), Path("f.json"), CLASSES)
    assert classifier.classify(cells_of(rows), None).tolist() == expected


@given(st.integers(0, 1000))
def test_hidden_layers_follow_a_plain_forward_pass(seed):
    random = np.random.default_rng(seed)
    file, rows = perceptron_file(random), random.normal(size=(30, 3)).astype(np.float32)
    model = file["classifier"]["statmodel"]["opencv_ml_ann_mlp"]
    expected = [plain_perceptron(model, row) for row in rows.tolist()]
    assert parse(file).classify(cells_of(rows), None).tolist() == expected


def test_normalising_and_projecting_come_before_the_trees():
    def matrix(rows, values):
        return {"mat": {"rows": rows, "cols": len(values) // rows, "dt": "f", "data": values}}

    file = stump_file()
    normalized = {
        "feature_extractor_type": "NormalizedFeatureExtractor",
        "featureExtractor": file["featureExtractor"],
        "normalizer": {"offsets": [1, 0, 0], "scales": [2, 1, 1], "missingValue": 0},
    }
    file["featureExtractor"] = {
        "feature_extractor_type": "PCAProjectFeatureExtractor",
        "featureExtractor": normalized,
        "pca": {
            "mean": matrix(1, [1, 1, 0]),
            "eigenvectors": matrix(3, [0.6, 0.8, 0, -0.8, 0.6, 0, 0, 0, 1]),
            "eigenvalues": matrix(3, [4, 1, 1]),
            "normalize": True,
        },
    }
    rows = np.random.default_rng(0).normal(size=(200, 3)) * 2
    rows[::5, 1] = np.nan
    first = (0.6 * ((rows[:, 0] + 1) * 2 - 1) + 0.8 * (np.nan_to_num(rows[:, 1]) - 1)) / 2
    assert (parse(file).classify(cells_of(rows), None) == np.where(first <= 1, TUMOR, IMMUNE)).all()


@pytest.mark.parametrize(
    ("path_class", "code"),
    [
        ("Lymphocyte", IMMUNE),
        ({"names": ["Tumor", "Positive"]}, TUMOR),
        ({"name": "Positive", "parentClass": {"name": "Tumor"}}, TUMOR),
        ({"name": "Ignore*"}, UNCLASSIFIED),
    ],
)
def test_classes_in_each_form(path_class, code):
    file = stump_file()
    file["pathClasses"][0] = path_class
    assert parse(file).classify(cells_of([0, 0, 0]), None).tolist() == [code]


def test_cells_without_the_measurements_are_an_error():
    classifier = parse(forest_file())
    with pytest.raises(MdssError, match=r"mine.json: the cells lack 1 of the 3 .* 'c'"):
        classifier.classify(cells_of([1, 2], ["a", "b"]), None)
    with pytest.raises(MdssError, match="1 cells have none of the measurements"):
        classifier.classify(cells_of([[1, 2, 3], [np.nan] * 3]), None)
    assert len(classifier.classify(cells_of([], ["a"]), None)) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"object_classifier_type": "CompositeClassifier"}, "not 'CompositeClassifier'"),
        ({"classifier": {"class": "KNearest", "statmodel": {}}}, "not 'KNearest'"),
        ({"pixel_classifier_type": "OpenCVPixelClassifier"}, "a pixel classifier"),
        ({"pathClasses": ["Tumor", "Mitosis", "Other"]}, "unknown cell class 'Mitosis'"),
        ({"mdss": {"format": 99}}, "newer mdss"),
    ],
)
def test_other_kinds_are_named(change, message):
    with pytest.raises(MdssError, match=f"mine.json: .*{message}"):
        parse({**forest_file(), **change})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a valid"),
        (b'{"type": "FeatureCollection"}', "not a QuPath object classifier"),
        (b"\xac\xed\x00\x05", "QuPath 0.1"),
        (b'{"a":' * 100_000, "not a valid"),
    ],
    ids=["empty", "geojson", "java", "nested"],
)
def test_files_that_are_no_classifier(tmp_path, content, message):
    (tmp_path / "c.json").write_bytes(content)
    with pytest.raises(MdssError, match=f"c.json: .*{message}"):
        load_classifier(tmp_path / "c.json", CLASSES)


def test_an_absent_or_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "c.json"
    with pytest.raises(MdssError, match="no such"):
        load_classifier(path, CLASSES)
    with path.open("wb") as file:
        file.truncate(MAX_FILE_MIB * 2**20 + 1)
    with pytest.raises(MdssError, match="larger than"):
        load_classifier(path, CLASSES)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


SOUND_FILES = [json.dumps(stump_file()), json.dumps(perceptron_file(np.random.default_rng(0)))]


@settings(max_examples=400)
@given(
    st.sampled_from(SOUND_FILES),
    st.randoms(use_true_random=False),
    st.sampled_from(["delete", None, -1, 0, 3, 2**40, 1e300, "x", [], {}, [[]]]),
)
def test_a_damaged_file_is_refused_or_gives_valid_classes(text, random, value):
    file = json.loads(text)
    parent, key = random.choice(list(places(file)))
    if value == "delete":
        del parent[key]
    else:
        parent[key] = value
    try:
        codes = parse(file).classify(cells_of([[-9, 0, 9], [9, np.nan, 0]]), None)
    except MdssError as error:
        assert str(error).startswith("mine.json: ")
        assert "\n" not in str(error)
    else:
        assert set(codes) <= {TUMOR, IMMUNE, OTHER, UNCLASSIFIED}


def test_the_shipped_forest_names_its_tissue_and_loads_without_heavy_libraries():
    classifier = load_classifier(None, CLASSES)
    assert (classifier.kind, classifier.tissue) == ("qupath", "breast")
    assert "breast tissue" in classifier.notice
    assert "mdss train-classifier" in classifier.notice
    script = (
        "import sys; from mdss.cells.classifiers import loading as l;"
        "l.load_classifier(None, l.ClassSettings());"
        "print({'sklearn', 'torch', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
