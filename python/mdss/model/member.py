"""One fold's part of the ensemble: its network, and what is fitted on the network's outputs."""

import torch
from torch import Tensor, nn

from mdss.model.dense import Scaling
from mdss.model.network import TEXTURE_WIDTH, Dense, Encoder, recurrence_probability
from mdss.sampling.features import FEATURE_NAMES

FEATURES = len(FEATURE_NAMES)


class Member(nn.Module):
    seen: Tensor  # (variants, 1, features): 1 where a variant of the dense layers sees a feature
    centre: Tensor  # the mean texture of the training tissue
    whitening: Tensor  # scaled so that tissue further than 1 from the centre is unfamiliar

    def __init__(self, regional_features: bool) -> None:
        """The first variant is the model. Each further one lacks one feature."""
        super().__init__()
        with_and_without = torch.cat([torch.ones(1, FEATURES), 1 - torch.eye(FEATURES)])
        seen = with_and_without if regional_features else torch.zeros(1, FEATURES)
        self.register_buffer("seen", seen[:, None], persistent=False)
        self.register_buffer("centre", torch.zeros(TEXTURE_WIDTH))
        self.register_buffer("whitening", torch.eye(TEXTURE_WIDTH))
        self.encoder = Encoder()
        self.scaling = Scaling(torch.zeros(1, 1, FEATURES), torch.ones(1, 1, FEATURES))
        self.dense = Dense(FEATURES, len(seen))
        self.logistic = nn.Linear(FEATURES, 1)
        self.eval().requires_grad_(False)

    def probabilities(self, outputs: Tensor, features: Tensor) -> Tensor:
        """Of recurrence: (variants, sequences)."""
        return recurrence_probability(self.dense(outputs, self.scaling(features) * self.seen))

    def features_only(self, features: Tensor) -> Tensor:
        return torch.sigmoid(self.logistic(self.scaling(features))).flatten()

    def distances(self, texture: Tensor) -> Tensor:
        return ((texture - self.centre) @ self.whitening).square().sum(1).sqrt()
