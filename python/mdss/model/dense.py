"""Fitting the dense layers alone, on RNN outputs that were computed once."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mdss.model.device import best_device
from mdss.model.network import Dense, weighted_loss
from mdss.settings.training import TrainingSettings

LEAST_SPREAD = 1e-3  # a feature that is constant in training is ignored, not blown up
FEATURE_LIMIT = 5.0  # deviations; the network has learnt nothing about values further out
ROUNDS, STEPS_A_ROUND, BATCH = 30, 10, 256


class Scaling(nn.Module):
    """Standardises features (variants, n, 7) by the training data."""

    mean: Tensor
    gain: Tensor

    def __init__(self, mean: Tensor, gain: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("gain", gain)

    @classmethod
    def of(cls, features: Tensor) -> "Scaling":
        spread, mean = torch.std_mean(features, dim=1, correction=0, keepdim=True)
        return cls(mean, torch.where(spread > LEAST_SPREAD, 1 / spread, 0))

    def forward(self, features: Tensor) -> Tensor:
        return ((features - self.mean) * self.gain).clamp(-FEATURE_LIMIT, FEATURE_LIMIT)


@dataclass(frozen=True)
class Examples:
    outputs: Tensor  # (n, RNN width)
    features: Tensor  # (variants, n, 7), standardised
    labels: Tensor
    weights: Tensor

    def loss(self, dense: Dense, rows: Tensor | slice = slice(None)) -> Tensor:
        logits = dense(self.outputs[rows], self.features[:, rows])
        return weighted_loss(logits, self.labels[rows], self.weights[rows])


def fit_dense(fit: Examples, stop: Examples, settings: TrainingSettings) -> Dense:
    """Fit every variant at once. Each keeps the weights at which its stopping loss was lowest."""
    variants, count, features = fit.features.shape
    dense = Dense(features, variants, settings.dropout).to(best_device())
    best = deepcopy(dense).eval().requires_grad_(False)
    lowest = torch.full((variants,), torch.inf, device=best_device())
    optimiser = torch.optim.AdamW(dense.parameters(), settings.learning_rate, fused=True)
    for _ in range(ROUNDS):
        dense.train()
        for _ in range(STEPS_A_ROUND):
            optimiser.zero_grad()
            torch.autograd.backward(fit.loss(dense, torch.randperm(count)[:BATCH]).sum())
            optimiser.step()
        with torch.no_grad():
            losses = stop.loss(dense.eval())
            better = losses < lowest
            lowest[better] = losses[better]
            for kept, current in zip(best.parameters(), dense.parameters(), strict=True):
                kept[better] = current[better]
    return best
