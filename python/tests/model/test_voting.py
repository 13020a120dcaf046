from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from scipy.special import expit

from mdss.errors import MdssError
from mdss.model.inputs import network_input
from mdss.model.patients import Patient
from mdss.model.prediction import Prediction
from mdss.model.voting import predict_patient
from mdss.sampling.features import FEATURE_NAMES
from tests.support.trained import SMALL_PATCHES, mottled, small_slide


@pytest.fixture(scope="module")
def mixed(trained):
    """Two slides of a recurrent patient's kind, and one of a favourable patient's."""
    return Patient("mixed", [patient.slides[0] for patient in trained.patients[:3]])


def exact_probabilities(model, patient):
    """(members, variants, sequences), in float32 and with nothing folded."""
    batch = network_input(
        [patient.patches(i) for i in range(patient.sequence_count)], torch.float32
    )
    features = torch.tensor(np.concatenate([slide.features for slide in patient.slides]))
    answers = [
        m.probabilities(m.encoder(batch)[0], features.to(batch.device)) for m in model.members
    ]
    return torch.stack(answers).cpu().numpy()


def test_the_score_is_the_share_of_votes_over_all_images(trained, mixed):
    prediction = predict_patient(trained.model, mixed)
    exact = exact_probabilities(trained.model, mixed)
    shares = (exact > 0.5).mean((0, 2))
    assert prediction.score == pytest.approx(shares[0]) == pytest.approx(2 / 3)
    assert prediction.ablated == pytest.approx(dict(zip(FEATURE_NAMES, shares[1:], strict=True)))
    assert [votes.mean() for votes in prediction.votes.values()] == [1, 0, 1]
    found = np.concatenate(list(prediction.probabilities.values()))
    np.testing.assert_allclose(found, exact[:, 0].mean(0), atol=0.005)
    assert 0 < prediction.low < prediction.score < prediction.high < 1


def test_equal_shares_of_the_votes_are_equal_scores(trained, mixed, monkeypatch):
    count, random = mixed.sequence_count, np.random.default_rng(0)
    for _ in range(20):
        votes = random.permutation(5 * count).reshape(5, 1, count) < count
        monkeypatch.setattr("mdss.model.voting._ask_members", lambda *_, v=votes: (v, np.zeros(1)))
        assert predict_patient(trained.model, mixed).score == 0.2


def test_a_vote_on_the_edge_is_cast_as_in_float32(trained):
    patient, member = trained.patients[0], deepcopy(trained.model.members[0])
    model = replace(trained.model, members=[member])
    for _ in range(2):  # the logit of a probability near 1 is inexact, so move twice
        logit = torch.logit(torch.tensor(exact_probabilities(model, patient)[0, 0, 0]))
        member.dense.class_bias[0, 0, 1] -= logit
    found = predict_patient(model, patient).probabilities[patient.id][0]
    assert found == pytest.approx(0.5, abs=2e-6)


def test_a_removed_feature_has_no_say_in_its_variant(trained):
    member = trained.model.members[0]
    outputs, features = member.centre.new_zeros(1, 32), member.scaling.mean[0]
    changed = features.clone()
    changed[0, 2] += 1
    same = member.probabilities(outputs, features) == member.probabilities(outputs, changed)
    assert same.flatten().nonzero().flatten().tolist() == [3]


def test_the_features_only_model_is_logistic_in_the_standardised_features(trained):
    patient = trained.patients[0]
    features, expected = patient.slides[0].features, []
    for member in trained.model.members:
        stored = {name: value.cpu().numpy() for name, value in member.state_dict().items()}
        z = ((features - stored["scaling.mean"]) * stored["scaling.gain"]).clip(-5, 5)
        expected.append(expit(z @ stored["logistic.weight"].T + stored["logistic.bias"]))
    assert predict_patient(trained.model, patient).features_only == pytest.approx(np.mean(expected))
    assert all((trained.scores[p.id].features_only > 0.5) == p.label for p in trained.patients)


@pytest.mark.parametrize("rgb", [np.full((400, 400, 3), 250, np.uint8), mottled(size=100)])
def test_too_little_tissue_gives_no_call_and_no_score(trained, tmp_path, rgb):
    prediction = predict_patient(trained.model, Patient("", [small_slide(tmp_path, rgb=rgb)]))
    assert prediction.score is None and "too little tissue" in prediction.no_call


def test_strange_tissue_gives_no_call_but_keeps_its_share(trained, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    prediction = predict_patient(trained.model, Patient("", [small_slide(tmp_path, rgb=noise)]))
    assert "unlike" in prediction.no_call and 0 <= prediction.score <= 1


@pytest.mark.parametrize("powers", [(0.6, 0.6, 0.6), (1.8, 1.8, 1.8), (1.5, 0.8, 0.7)])
def test_another_stain_is_scored(trained, tmp_path, powers):
    rgb = (255 * (mottled(seed=77) / 255) ** np.array(powers)).astype(np.uint8)
    slide = small_slide(tmp_path, rgb=rgb, immune=0.1)
    prediction = predict_patient(trained.model, Patient("", [slide]))
    assert prediction.no_call is None and prediction.score > 0.5


def test_features_far_outside_the_training_range_are_named(trained, tmp_path):
    prediction = predict_patient(trained.model, Patient("", [small_slide(tmp_path, immune=0.0)]))
    assert any("immune_tumor_count" in warning for warning in prediction.warnings)


def test_other_settings_are_refused_but_another_sampling_seed_is_not(trained, tmp_path):
    def predict(**changes):
        slide = small_slide(tmp_path / "new", sampling=SMALL_PATCHES.model_copy(update=changes))
        return predict_patient(trained.model, Patient("", [slide]))

    assert predict(seed=5).score is not None
    with pytest.raises(MdssError, match=r"new: .*sampling\.sigma_patches = 2\.0, .* with 3\.0"):
        predict(sigma_patches=2.0)


def test_a_prediction_is_read_back_as_it_was_saved(trained, mixed, tmp_path):
    for prediction in (predict_patient(trained.model, mixed), Prediction(no_call="why")):
        prediction.save(tmp_path / "p.json")
        np.testing.assert_equal(asdict(Prediction.load(tmp_path / "p.json")), asdict(prediction))
