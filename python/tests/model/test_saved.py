import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors.torch import save

from mdss.errors import MdssError
from mdss.model.saved import load_model
from mdss.model.voting import predict_patient
from tests.support.trained import BRIEF


@pytest.fixture
def path(trained, tmp_path):
    model = trained.model.completed(cutoff=0.3, provenance={"a": [1]}, cell_classifier=b"forest")
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_one_file_carries_everything(trained, path):
    model = load_model(path)
    assert (model.card.cutoff, model.card.provenance) == (0.3, {"a": [1]})
    assert (model.cell_classifier, model.card.training) == (b"forest", BRIEF)
    assert model.card.fingerprint == trained.model.card.fingerprint
    loaded, fresh = (predict_patient(m, trained.patients[0]) for m in (model, trained.model))
    np.testing.assert_equal(asdict(loaded), asdict(fresh))


def test_it_names_no_patient_and_no_path(trained, path):
    for secret in ("patient-", trained.folder.name, str(path.parent)):
        assert secret.encode() not in path.read_bytes()


def test_its_card_is_read_without_torch(path):
    code = (
        "import sys, pathlib, mdss.model.card as card, mdss.model.prediction;"
        "print(card.read_card(pathlib.Path(sys.argv[1])).cutoff, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "0.3 False\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: b"", "cannot be read"),
        (lambda whole: whole[:-100], "cannot be read"),
        (lambda whole: save({"a": torch.zeros(1)}), "not written by mdss"),
        (lambda whole: save({"a": torch.zeros(1)}, {"mdss": '{"format": 1}'}), "not a recurrence"),
        (lambda whole: save({"a": torch.zeros(1)}, {"mdss": '{"format": 99}'}), "newer mdss"),
        (lambda whole: whole.replace(b"fold2/centre", b"fold2/middle"), "do not fit"),
    ],
)
def test_a_file_that_is_no_model_is_refused_by_name(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(MdssError, match=f"model.safetensors: .*{message}"):
        load_model(path)
