import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from scipy.spatial import KDTree

import mdss
from mdss.cells.classifiers import network, network_training
from mdss.cells.classifiers.loading import load_classifier, parse_classifier
from mdss.cells.classifiers.muon import orthogonalised
from mdss.cells.store import iter_cells
from mdss.cells.table import concatenate
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from mdss.study.cell_stage import classified
from tests.support.array_slides import slide_from_array
from tests.support.cells import cells_at
from tests.support.labelled import drawn, write_labelled
from tests.support.qupath import needs_qupath
from tests.support.slides import write_tiff

UNSEEN = 5


def train(folder, steps):
    for seed in range(2):
        write_labelled(folder, f"case{seed}", seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_training, "MAX_STEPS", steps)
        patch.setattr(network_training, "CROP_PX", 96)
        options = {"kind": "network", "tissue": "melanoma", "validate": False, "workers": 1}
        return mdss.train_classifier(folder, out=folder / "cells.safetensors", **options).path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return train(tmp_path_factory.mktemp("network"), 80)


@pytest.fixture(scope="module")
def classifier(path):
    return load_classifier(path, ClassSettings())


@pytest.mark.parametrize("zoom", [1, 2])
def test_it_learns_the_classes_from_positions_alone_at_any_pixel_size(classifier, zoom):
    image = drawn(UNSEEN)
    slide = slide_from_array(image.rgb.repeat(zoom, 0).repeat(zoom, 1), 0.5 / zoom)
    calls = classifier.classify(cells_at(*(image.points * zoom).T), slide)
    assert (calls == image.classes).mean() > 0.9
    assert (classifier.kind, classifier.tissue) == ("network", "melanoma")
    assert len(classifier.classify(concatenate([]), slide)) == 0


@pytest.mark.parametrize("mpp", [0.5, 0.46])
def test_blocks_batches_and_threads_change_no_class(classifier, monkeypatch, mpp):
    image = drawn(UNSEEN)
    slide, cells = slide_from_array(image.rgb, mpp), cells_at(*image.points.T)
    expected = classifier.classify(cells, slide)
    monkeypatch.setattr(network, "BLOCK_PX", 210)
    batches = [cells.take(rows) for rows in np.array_split(np.arange(len(cells)), 3)]
    found = concatenate(classified(batches, classifier, slide, threads=3))
    np.testing.assert_array_equal(found.classes, expected)


def test_no_pixel_beyond_the_reach_counts(classifier):
    """Sixteen positions, one for each place between the coarsest stage's outputs."""
    centres = 120 + np.arange(16.0)
    densities = torch.rand(16, 256, 256, 3, requires_grad=True)
    positions = torch.tensor(np.c_[centres, centres], dtype=torch.float32)
    classifier.network(densities, torch.arange(16), positions).sum().backward()
    image, y, x = np.nonzero(densities.grad.abs().sum(dim=3).numpy())
    assert np.abs(np.r_[x, y] + 0.5 - np.tile(centres[image], 2)).max() < network.REACH_PX


@pytest.mark.parametrize("engine", ["builtin", pytest.param("qupath", marks=needs_qupath)])
def test_it_classifies_the_cells_of_either_engine(path, tmp_path, engine):
    image = drawn(UNSEEN)
    slide = write_tiff(tmp_path / "case.tif", image.rgb)
    mdss.segment(slide, out=tmp_path / "out", engine=engine, classifier=path, workers=1)
    cells = concatenate(iter_cells(tmp_path / "out" / "case" / "cells.parquet"))
    distance, nearest = KDTree(image.points).query(np.c_[cells.x, cells.y])
    assert (distance < 4).sum() > 0.8 * len(image.points)
    assert (cells.classes == image.classes[nearest])[distance < 4].mean() > 0.9


def test_loading_keeps_what_the_saved_network_computes(path, classifier):
    saved = network.new_network().eval()
    saved.load_state_dict(safetensors.torch.load_file(path))
    image = drawn(UNSEEN)
    slide, cells = slide_from_array(image.rgb, 0.5), cells_at(*image.points.T)
    calls = replace(classifier, network=saved).classify(cells, slide)
    assert (calls == classifier.classify(cells, slide)).mean() > 0.99


def test_one_seed_gives_one_file(tmp_path):
    assert train(tmp_path / "a", 3).read_bytes() == train(tmp_path / "b", 3).read_bytes()


def test_damaged_foreign_and_newer_files_are_named(path):
    tensors = safetensors.torch.load_file(path)
    newer = {network.METADATA_KEY: json.dumps({"format": 99})}
    for content, message in (
        (path.read_bytes()[:-100], "damaged network"),
        (safetensors.torch.save({"w": torch.ones(1)}, {network.METADATA_KEY: "{}"}), "damaged"),
        (safetensors.torch.save(tensors), "not a cell classifier"),
        (safetensors.torch.save(tensors, newer), "newer mdss"),
    ):
        with pytest.raises(MdssError, match=message):
            parse_classifier(content, path, ClassSettings())


def test_muon_evens_out_the_singular_values():
    values = torch.linalg.svdvals(orthogonalised(torch.diag(torch.tensor([30.0, 4.0, 1.0]))))
    assert values.tolist() == pytest.approx([1, 1, 1], abs=0.35)


@pytest.mark.parametrize("sureness", [0.1, 1, 5])
def test_calibration_calls_each_class_as_often_as_it_is_labelled(sureness):
    random = np.random.default_rng(0)
    labels = random.choice(3, 5000, p=[0.3, 0.1, 0.6])
    logits = sureness * (2 * np.eye(3)[labels] + random.normal(size=(5000, 3)) + [1, -1, 0])
    offsets = network_training.matching_offsets(logits, np.bincount(labels) / 5000)
    calls = (logits + offsets).argmax(axis=1)
    assert np.bincount(calls) == pytest.approx(np.bincount(labels), rel=0.02)
