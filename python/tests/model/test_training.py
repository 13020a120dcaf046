import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from mdss.errors import MdssError
from mdss.model.fitting import Trainer
from mdss.model.folds import make_folds
from mdss.model.patients import Patient
from mdss.model.training import Training, train_model
from mdss.model.tuning import tune_features
from mdss.model.voting import predict_patient
from mdss.settings.sampling import FeatureSettings
from tests.support.trained import BRIEF, small_cohort, small_slide

KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from mdss.model.fitting import Trainer
from mdss.model.patients import Patient
from mdss.model.training import train_model
from mdss.sampling.sampled import SampledSlide
from mdss.settings.training import TrainingSettings

cohort, work, settings = sys.argv[1:]
folders = enumerate(sorted(Path(cohort).glob("patient-*")))
patients = [Patient(path.name, [SampledSlide(path)], i % 2 == 0) for i, path in folders]
save, saves = Trainer.save, []

def save_or_die(trainer, path):
    saves.append(path)
    if len(saves) == 5:  # the second epoch of the second fold
        os.kill(os.getpid(), signal.SIGKILL)
    save(trainer, path)

Trainer.save = save_or_die
train_model(patients, TrainingSettings.model_validate_json(settings), Path(work), announce=print)
"""


def quietly(patients, settings, work):
    return train_model(patients, settings, work, announce=lambda _: None)


def auc(patients, scores):
    return roc_auc_score([p.label for p in patients], [scores[p.id].score for p in patients])


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def test_it_learns_from_the_features_and_says_first_how_long_it_will_take(trained):
    assert auc(trained.patients, trained.scores) == 1
    [said] = trained.said
    assert "3 of 3 folds on 12 patients" in said and " min" in said


def test_it_learns_from_pixels_with_the_features_switched_off(tmp_path):
    settings = BRIEF.model_copy(update={"regional_features": False, "max_epochs": 6, "folds": 2})
    patients = small_cohort(tmp_path, signal="pixels")
    model, scores = quietly(patients, settings, tmp_path / "work")
    assert auc(patients, scores) >= 0.9
    few, many = (
        predict_patient(model, Patient("", [small_slide(tmp_path / str(n) / "a", immune=n)]))
        for n in (0.05, 0.6)
    )
    assert few.features != many.features and not few.ablated
    member, outputs = model.members[0], torch.ones(1, 32)
    answers = [member.probabilities(outputs, torch.full((1, 7), value)) for value in (-3.0, 3.0)]
    assert torch.equal(*answers)


def test_training_patients_are_scored_by_the_one_network_that_held_them_out(trained):
    for fold, member in zip(make_folds(trained.patients, 3, 0), trained.model.members, strict=True):
        for patient in (trained.patients[i] for i in fold.scored):
            alone = predict_patient(replace(trained.model, members=[member]), patient)
            found = trained.scores[patient.id].probabilities[patient.id]
            np.testing.assert_array_equal(found, alone.probabilities[patient.id])


def test_a_network_does_not_depend_on_the_patients_it_scores(trained, tmp_path):
    patients = list(trained.patients)
    for i in make_folds(patients, 3, 0)[0].scored:
        other = small_slide(tmp_path / str(i), grain=4, immune=0.8, seed=i)
        patients[i] = replace(patients[i], slides=[other])
    member = next(Training(patients, BRIEF, tmp_path / "work").run(print)).member(BRIEF)
    for part in ("encoder", "scaling", "dense", "logistic"):
        assert same_weights(getattr(member, part), getattr(trained.model.members[0], part))


def test_a_killed_run_goes_on_to_the_very_same_model(trained, tmp_path):
    work, said = tmp_path / "work", []
    command = [sys.executable, "-c", KILLED_RUN, trained.folder, work, BRIEF.model_dump_json()]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = subprocess.run(command, env=os.environ | threads, capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert [path.stem[-6:] for path in sorted(work.iterdir())] == ["1-done", "kpoint"]
    model, _ = train_model(trained.patients[::-1], BRIEF, work, announce=said.append)
    assert "2 of 3 folds" in said[0]
    model.save(tmp_path / "resumed")
    trained.model.save(tmp_path / "unbroken")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()


@pytest.mark.parametrize(
    ("change", "left"), [("label", 3), ("slide", 3), ("setting", 3), ("damage", 1)]
)
def test_files_of_other_data_or_settings_are_not_used(trained, tmp_path, change, left):
    work = Path(shutil.copytree(trained.work, tmp_path / "work"))
    first, settings = trained.patients[0], BRIEF
    if change == "label":
        first = replace(first, label=False)
    elif change == "slide":  # the same name, cells and places, but other pixels
        first = replace(first, slides=[small_slide(tmp_path / first.id, grain=3, immune=0.1)])
    elif change == "setting":
        settings = BRIEF.model_copy(update={"dropout": 0.5})
    else:
        os.truncate(next(work.iterdir()), 5000)

    def stop(message):
        raise InterruptedError(message)

    with pytest.raises(InterruptedError, match=f"{left} of 3 folds"):
        train_model([first, *trained.patients[1:]], settings, work, announce=stop)
    assert len(list(work.iterdir())) == 3 - left


def test_the_smallest_cohort_trains_beside_patients_without_a_label_or_tissue(trained, tmp_path):
    others = [replace(trained.patients[6], label=None), Patient("empty", [], True)]
    settings = BRIEF.model_copy(update={"folds": 5, "max_epochs": 1})
    model, scores = quietly(trained.patients[:6] + others, settings, tmp_path)
    assert (model.card.folds, model.card.recurrent, model.card.favourable) == (3, 3, 3)
    assert scores.pop("empty").no_call
    assert len(scores) == 7 and all(each.score is not None for each in scores.values())


def test_a_cohort_of_mixed_settings_is_refused(trained, tmp_path):
    odd = small_slide(tmp_path / "odd", features=FeatureSettings(min_cluster_size=9))
    with pytest.raises(MdssError, match=r"odd: .*features\.min_cluster_size = 9"):
        quietly([*trained.patients, Patient("z", [odd], True)], BRIEF, tmp_path)


@pytest.mark.parametrize(
    ("losses", "stops"),
    [
        ([0.5, 0.6], False),
        ([0.5, 0.6, 0.7], True),
        ([0.5, 0.6, 0.4], False),
        ([0.5, 0.5, 0.495], True),
    ],
)
def test_a_fold_stops_when_its_stopping_patients_gain_nothing(losses, stops):
    trainer = Trainer(BRIEF.model_copy(update={"patience_epochs": 2}))
    trainer.losses = losses
    assert trainer.out_of_patience == stops


def test_tuning_ranks_features_without_training_again(trained, monkeypatch):
    monkeypatch.delattr(Trainer, "learn")
    random, asked = np.random.default_rng(0), []

    def features_of(slide):
        asked.append(slide.name)
        return [random.normal(size=slide.features.shape), slide.features]

    noise, real = tune_features(trained.patients, BRIEF, trained.work, features_of, announce=print)
    assert real == auc(trained.patients, trained.scores) and noise < 0.85
    assert asked == [patient.id for patient in trained.patients]
