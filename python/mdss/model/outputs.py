"""A trained fold's outputs on a sample of every patient, and the dense layers fitted to them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mdss.arrays import Ints
from mdss.model.dense import Examples, Scaling, fit_dense
from mdss.model.draws import Draw, as_tensor
from mdss.model.fitting import seeded
from mdss.model.folds import Fold
from mdss.model.member import Member
from mdss.model.network import Dense, Encoder
from mdss.settings.training import TrainingSettings

# Tissue is unfamiliar when it lies this many times as far out as nearly all training tissue.
UNFAMILIAR_FACTOR = 2.0
NEARLY_ALL = 0.95
SHRINKAGE = 0.05  # of the covariance towards a sphere, so that idle channels count for little


@dataclass(frozen=True)
class FoldOutputs:
    """One row for each sequence of the draw. Those of the fitting patients are restained."""

    fold: Fold
    encoder: Encoder
    draw: Draw
    rnn: Tensor
    texture: Tensor

    def rows(self, patients: list[int]) -> Ints:
        return np.flatnonzero(np.isin(self.draw.patient, patients))

    def fit_dense(self, features: Tensor, settings: TrainingSettings) -> Dense:
        """Fit one variant to each set of standardised features (variants, sequences, 7)."""

        def examples(patients: list[int]) -> Examples:
            rows = self.rows(patients)
            draw = self.draw.take(rows)
            return Examples(self.rnn[rows], features[:, rows], draw.labels(), draw.weights())

        with seeded(settings.seed):
            return fit_dense(examples(self.fold.fit), examples(self.fold.stop), settings)

    def scaling(self, features: Tensor) -> Scaling:
        return Scaling.of(features[:, self.rows(self.fold.fit)])

    def member(self, settings: TrainingSettings) -> Member:
        member = Member(settings.regional_features).to(self.rnn.device)
        features = as_tensor(self.draw.features())[None]
        member.encoder = self.encoder
        member.scaling = self.scaling(features)
        features = member.scaling(features)
        member.dense = self.fit_dense(features * member.seen, settings)
        self._fit_logistic(member, features[0])
        self._fit_distance(member)
        return member

    def _fit_logistic(self, member: Member, features: Tensor) -> None:
        from sklearn.linear_model import LogisticRegression

        patients = self.fold.fit + self.fold.stop
        rows = self.rows(patients)
        draw = self.draw.take(rows)
        # Against the penalty, a patient counts as one observation however many sequences it gives.
        weights = draw.weights() * len(patients) / len(rows)
        fitted = LogisticRegression(max_iter=1000).fit(
            features[rows].cpu().numpy(), draw.labels().cpu().numpy(), weights.cpu().numpy()
        )
        member.logistic.weight.copy_(as_tensor(fitted.coef_))
        member.logistic.bias.copy_(as_tensor(fitted.intercept_))

    def _fit_distance(self, member: Member) -> None:
        """A Mahalanobis distance. It is learnt on restained tissue, so stain counts for little."""
        known = self.texture[self.rows(self.fold.fit)].double()
        variances, axes = torch.linalg.eigh(known.T.cov())
        variances = variances.lerp(variances.mean().clamp(min=1e-6), SHRINKAGE)
        member.centre, member.whitening = known.mean(0).float(), (axes / variances.sqrt()).float()
        distances = member.distances(self.texture)
        member.whitening /= UNFAMILIAR_FACTOR * distances.quantile(NEARLY_ALL).clamp(min=1)
