import json
import shutil
import zipfile

import numpy as np
import pytest

import mdss
from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR
from mdss.cells.classifiers import forest_training
from mdss.cells.classifiers.labelled import find_labelled_images
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.marks import id_before_serial
from mdss.cells.measurements import PAPER_MEASUREMENTS
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from mdss.study.classifiers import with_mpp
from tests.support.cells import cell_feature, feature, polygon, write_features
from tests.support.labelled import (
    PUMA_IMAGES,
    PUMA_NUCLEI,
    drawn,
    point_features,
    write_labelled,
    write_puma,
)
from tests.support.studies import run, write_study


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(forest_training, "TREES", 12)


@pytest.fixture(scope="module")
def puma_original(tmp_path_factory):
    return write_puma(tmp_path_factory.mktemp("puma"))


@pytest.fixture
def puma(puma_original, tmp_path):
    return shutil.copytree(puma_original, tmp_path / "puma")


@pytest.fixture
def train(tmp_path):
    def train(*sources, out=tmp_path / "cells.json", **options):
        return mdss.train_classifier(sources, out=out, **{"workers": 1, **options})

    return train


def two_patients(folder, features=point_features, **options):
    for seed in range(2):
        write_labelled(folder, f"case {seed}", seed, features, **options)
    return folder


def as_cells(image):
    return [
        cell_feature(x - 3, y - 3, CLASS_NAMES[code])
        for (x, y), code in zip(image.points.tolist(), image.classes, strict=True)
    ]


def as_areas(image):
    ring = np.array([[-4, -4], [4, -4], [4, 4], [-4, 4]])
    return [
        feature(polygon((point + ring).tolist()), ("Tumour", "Lymphocytes", "Stroma")[code])
        for point, code in zip(image.points, image.classes, strict=True)
    ]


def test_one_command_turns_puma_into_a_melanoma_classifier(puma, tmp_path):
    status, output = run("train-classifier", puma, "--out", tmp_path / "m.json", "--workers", 1)
    assert status == 0
    for text in (
        "2 patient(s)",
        "F1, Immune cells",
        "eTILs error",
        "Shipped forest",
        "calls across",
    ):
        assert text in output
    (line,) = (line for line in output.splitlines() if line.startswith("F1, mean"))
    assert float(line.split()[-2]) > 0.8
    classifier = load_classifier(tmp_path / "m.json", ClassSettings())
    assert (classifier.tissue, classifier.notice) == ("melanoma", None)
    assert "Schuiveling" in json.loads((tmp_path / "m.json").read_text())["mdss"]["credit"]


@pytest.mark.parametrize("removed", [(), (PUMA_IMAGES,), (PUMA_IMAGES, PUMA_NUCLEI)])
def test_pumas_archives_give_the_same_classifier(puma, train, removed):
    expected = train(puma, validate=False).path.read_bytes()
    for folder in list(puma.iterdir()):
        shutil.make_archive(folder, "zip", puma, folder.name)
    for name in removed:
        shutil.rmtree(puma / name)
    before = sorted(puma.rglob("*"))
    assert train(puma, validate=False).path.read_bytes() == expected
    assert sorted(puma.rglob("*")) == before


def test_an_unfinished_download_is_named(tmp_path, train):
    with zipfile.ZipFile(archive := tmp_path / f"{PUMA_IMAGES}.zip", "w") as file:
        file.writestr("training_set_primary_roi_001.tif", bytes(1000))
    archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(MdssError, match=r"tif_ROIs\.zip: cannot be unpacked"):
        train(tmp_path)


def test_unlabelled_detections_are_other_in_puma_and_left_out_in_users_labels(
    puma, train, tmp_path
):
    labels = puma / PUMA_NUCLEI / "training_set_primary_roi_001_nuclei.geojson"
    whole = train(puma, validate=False).counts
    write_features(labels, json.loads(labels.read_text())["features"][::2])
    half = train(puma, validate=False).counts
    assert sum(half.values()) == sum(whole.values())
    assert half["Other"] > whole["Other"] + 50

    some = two_patients(tmp_path / "own", lambda image: point_features(image, every=4))
    counts = train(some, validate=False).counts
    assert sum(counts.values()) == pytest.approx(sum(whole.values()) / 4, rel=0.2)


@pytest.mark.parametrize("features", [point_features, as_areas, as_cells])
def test_each_form_of_qupaths_labels_teaches_the_classes(tmp_path, train, features):
    report = train(two_patients(tmp_path / "labels", features))
    truth = np.bincount(np.r_[drawn(0).classes, drawn(1).classes])
    assert list(report.counts.values()) == pytest.approx(truth, rel=0.2)
    assert min(report.trained.f1(code) for code in (TUMOR, IMMUNE, OTHER)) > 0.75
    assert report.tissue == "unknown"
    assert "--tissue melanoma" in report.text()


def test_workers_change_nothing_and_the_papers_kind_has_33_features(tmp_path, train):
    folder = two_patients(tmp_path / "labels")
    one, two = (train(folder, validate=False, workers=n).path.read_bytes() for n in (1, 2))
    assert one == two
    path = train(folder, kind="paper", tissue=" Melanoma", validate=False).path
    classifier = load_classifier(path, ClassSettings())
    assert (classifier.measurements, classifier.tissue) == (list(PAPER_MEASUREMENTS), "melanoma")


def test_a_project_gives_annotations_and_corrections_by_patient(tmp_path, train):
    """The study already names the classifier, which does not exist yet."""
    project = write_study(tmp_path).parent / "site"
    (tmp_path / "cells.json").unlink()
    (project / "annotations").mkdir(parents=True)
    (project / "project.toml").write_text("")
    for seed, name in enumerate(("p1_a", "p1_b", "p2")):
        labels = write_labelled(project / "slides", name, seed)
        labels.rename(project / "annotations" / labels.name)
    (project / "clinical.csv").write_text(
        "patient,dmr,dmr_months,follow_up_months,melanoma_death\np1,0,,40,0\np2,1,9,30,1\n"
    )
    report = train(project=project)
    assert (report.images, report.patients) == (3, 2)
    assert report.trained.mean_f1 > 0.8

    # mdss called all of p2's cells tumor, and a pathologist corrected the immune ones.
    cells = [
        cell | {"id": f"{id_before_serial(TUMOR)}{serial:08x}"}
        for serial, (cell, code) in enumerate(
            zip(as_cells(drawn(2)), drawn(2).classes, strict=True)
        )
        if code != OTHER
    ]
    write_features(project / "annotations" / "p2.geojson", cells)
    counts = train(project=project, validate=False).counts
    assert counts["Immune cells"] == report.counts["Immune cells"]
    assert counts["Tumor"] < 0.8 * report.counts["Tumor"]


def test_a_class_of_one_patient_alone_trains_but_cannot_be_validated(tmp_path, train):
    write_labelled(tmp_path, "a", 0, lambda image: point_features(image, ("Tumor", "", "")))
    write_labelled(tmp_path, "b", 1, lambda image: point_features(image, ("Dog", "TIL", "Other")))
    report = train(tmp_path)
    assert report.path.exists()
    assert "Not validated" in report.text()
    assert "'Dog'" in report.text()


@pytest.mark.parametrize(
    ("names", "message"),
    [(("Tumor", "", "Other"), "labelled Immune cells"), (("Tumor", "CD8", "Other"), "'CD8'")],
)
def test_a_missing_class_is_refused_and_the_old_classifier_stays(tmp_path, train, names, message):
    write_labelled(tmp_path, "a", 0, lambda image: point_features(image, names))
    (tmp_path / "cells.json").write_text("old")
    with pytest.raises(MdssError, match=message):
        train(tmp_path)
    assert (tmp_path / "cells.json").read_text() == "old"


def test_wrong_calls_name_their_cause(tmp_path, train):
    with pytest.raises(MdssError, match="holds no labels"):
        train(tmp_path)
    labels = write_labelled(tmp_path, "a", 0, mpp=None)
    with pytest.raises(MdssError, match="give the folder"):
        train(labels)
    with pytest.raises(MdssError, match="--mpp"):
        train(tmp_path)
    with pytest.raises(MdssError, match="one of the files to train on"):
        train(tmp_path, out=labels, mpp=0.5)
    write_features(labels, [feature({"type": "Point", "coordinates": [9000, 9000]}, "Tumor")])
    with pytest.raises(MdssError, match="belong to another image"):
        train(tmp_path, mpp=0.5)
    labels.rename(tmp_path / "b.geojson")
    with pytest.raises(MdssError, match="no image of the same name"):
        train(tmp_path)


def test_the_pixel_size_of_own_images_does_not_rescale_puma(puma, tmp_path):
    write_labelled(puma / "own", "a", 0, mpp=None)
    images = with_mpp(find_labelled_images(puma, tmp_path), 0.5)
    assert [image.open().mpp for image in images] == [0.23, 0.23, 0.5]


def test_brca_m2c_is_read_as_rows_then_columns_and_grouped_by_patient(data, tmp_path, train):
    for pattern in ("TCGA-A7-A0DA-*", "TCGA-A7-A0D9-*", "TCGA-A8-A082-*"):
        for path in (data / "labelled_cells").glob(f"*/{pattern}"):
            shutil.copy(path, tmp_path)
    report = train(tmp_path, validate=False)
    assert (report.images, report.patients, report.tissue) == (4, 3, "breast")
    labels = np.concatenate([np.loadtxt(path)[:, 2] for path in tmp_path.glob("*.txt")])
    assert report.counts["Tumor"] > 0.8 * (labels == 2).sum()
    assert "breast" in load_classifier(report.path, ClassSettings()).notice
