"""The grid search over the cluster settings. It refits only the dense layers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.model.draws import as_tensor
from mdss.model.network import recurrence_probability
from mdss.model.patients import Patient
from mdss.model.prediction import VOTE_THRESHOLD
from mdss.model.training import Announce, Training
from mdss.parallel import progress
from mdss.sampling.sampled import SampledSlide
from mdss.settings.training import TrainingSettings


def tune_features(
    patients: Sequence[Patient],
    settings: TrainingSettings,
    work: Path,
    features_of: Callable[[SampledSlide], Sequence[Floats]],
    *,
    announce: Announce,
) -> list[float]:
    """The training patients' out-of-fold AUC under each candidate for the feature settings.

    `features_of` is called once a slide and gives its features by candidate. The folds that
    `train_model` left in `work` are used again; those that are missing are trained first.
    """
    if not settings.regional_features:
        raise MdssError("there is nothing to tune while training.regional_features is false")
    training = Training(patients, settings, work)
    folds = list(training.run(announce))
    draw = folds[0].draw  # the same in every fold
    candidates = as_tensor(draw.features(lambda slide: np.stack(features_of(slide), axis=1)))
    candidates = candidates.transpose(0, 1)
    scores = np.empty((len(training.cohort), len(candidates)))
    for outputs in progress(folds, "Refitting folds"):
        features = outputs.scaling(candidates)(candidates)
        dense = outputs.fit_dense(features, settings)
        for patient in outputs.fold.scored:
            rows = outputs.rows([patient])
            probabilities = recurrence_probability(dense(outputs.rnn[rows], features[:, rows]))
            scores[patient] = (probabilities > VOTE_THRESHOLD).float().mean(1).cpu().numpy()
    labels = [patient.label for patient in training.cohort]
    return [float(roc_auc_score(labels, column)) for column in scores.T]
