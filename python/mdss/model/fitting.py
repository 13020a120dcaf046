"""Training one fold's CNN and RNN, with early stopping and a checkpoint after every epoch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.model.dense import Scaling
from mdss.model.device import best_device, fast_dtype
from mdss.model.draws import Draw, as_tensor, draw_sequences, draws_per_patient
from mdss.model.folds import Fold
from mdss.model.inputs import random_stains
from mdss.model.network import ORIENTATIONS, Dense, Encoder, weighted_loss
from mdss.model.patients import Patient
from mdss.model.tensor_files import read_metadata, read_tensors, write_tensors
from mdss.parallel import progress
from mdss.sampling.features import FEATURE_NAMES
from mdss.settings.training import TrainingSettings

# The weights that are judged and kept are a running average, which steadies the votes.
AVERAGING_RATE = 0.05
WEIGHT_DECAY = 0.01
LEAST_IMPROVEMENT = 0.02  # in the stopping loss, where guessing scores 0.69
ENCODING_BATCH = 4  # sequences; the maps of larger batches fall out of the processor's cache


@contextmanager
def seeded(*keys: int) -> Iterator[np.random.Generator]:
    """Seed torch and a NumPy generator from the keys alone, so no state has to be stored."""
    random = np.random.default_rng(keys)
    with torch.random.fork_rng():
        torch.manual_seed(int(random.integers(2**63)))
        yield random


def encode(encoder: Encoder, draw: Draw, stains: Sequence[Floats] = ()) -> tuple[Tensor, Tensor]:
    """The RNN's output and the texture of every sequence of a draw."""
    frozen = encoder.frozen(fast_dtype())
    parts = [frozen(batch) for _, batch in draw.inputs(ENCODING_BATCH, stains)]
    return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])


class Network(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.encoder = Encoder(dropout)
        self.dense = Dense(len(FEATURE_NAMES), dropout=dropout)


class Trainer:
    """Everything that changes while a network trains."""

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings = settings
        self.network = Network(settings.dropout).to(best_device())
        self.average = deepcopy(self.network).eval().requires_grad_(False)
        self.best = deepcopy(self.average)
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), settings.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )
        self.losses: list[float] = []  # on the stopping patients, one an epoch
        self.steps = 0

    def learn(self, draw: Draw, features: Tensor, random: np.random.Generator) -> None:
        """One pass over the draw, in random stains and orientations."""
        labels, weights = draw.labels(), draw.weights()
        pairs = zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        )
        averaged = [pair for pair in pairs if pair[0].is_floating_point()]
        size = self.settings.batch_size
        batches = draw.inputs(size, random_stains(random, len(draw), self.settings.stain_jitter))
        for rows, batch in progress(batches, "Batches", math.ceil(len(draw) / size)):
            outputs, _ = self.network.encoder(batch, int(random.integers(ORIENTATIONS)))
            logits = self.network.dense(outputs, features[:, rows])
            self.optimiser.zero_grad()
            torch.autograd.backward(weighted_loss(logits, labels[rows], weights[rows]).sum())
            self.optimiser.step()
            self.steps += 1
            for average, current in averaged:
                average.lerp_(current, max(AVERAGING_RATE, 1 / self.steps))

    def judge(self, draw: Draw, features: Tensor) -> None:
        """Record the loss on the stopping patients, and keep the weights if it is the lowest."""
        outputs, _ = encode(self.average.encoder, draw)
        logits = self.average.dense(outputs, features)
        loss = float(weighted_loss(logits, draw.labels(), draw.weights()))
        if not math.isfinite(loss):
            raise MdssError("training diverged; lower training.learning_rate")
        if loss < min(self.losses, default=math.inf):
            self.best.load_state_dict(self.average.state_dict())
        self.losses.append(loss)

    @property
    def out_of_patience(self) -> bool:
        patience = self.settings.patience_epochs
        earlier, recent = self.losses[:-patience], self.losses[-patience:]
        return bool(earlier) and min(recent) > min(earlier) - LEAST_IMPROVEMENT

    @property
    def _networks(self) -> dict[str, Network]:
        return {"network": self.network, "average": self.average, "best": self.best}

    def save(self, path: Path) -> None:
        groups = {name: network.state_dict() for name, network in self._networks.items()}
        moments = {str(i): state for i, state in self.optimiser.state_dict()["state"].items()}
        write_tensors(path, groups | moments, {"losses": self.losses, "steps": self.steps})

    def restore(self, path: Path) -> None:
        card, groups = read_metadata(path), read_tensors(path)
        self.losses, self.steps = card["losses"], card["steps"]
        for name, network in self._networks.items():
            network.load_state_dict(groups.pop(name))
        moments = {int(i): state for i, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})


def fit_encoder(
    cohort: Sequence[Patient], fold: Fold, number: int, settings: TrainingSettings, checkpoint: Path
) -> Encoder:
    """Train the whole network from wherever the checkpoint left off."""
    each = draws_per_patient(cohort, settings.sequences_per_patient)
    with seeded(settings.seed, number) as random:
        trainer = Trainer(settings)
        stopping = draw_sequences(cohort, fold.stop, each, random)
        sample = draw_sequences(cohort, fold.fit, each, random)
    scaling = Scaling.of(as_tensor(sample.features())[None])

    def features(draw: Draw) -> Tensor:
        standardised: Tensor = scaling(as_tensor(draw.features())[None])
        return standardised * settings.regional_features

    if checkpoint.exists():
        trainer.restore(checkpoint)
    epochs = range(len(trainer.losses), settings.max_epochs)
    for epoch in progress(epochs, f"Fold {number + 1}, epochs", len(epochs)):
        if trainer.out_of_patience:
            break
        with seeded(settings.seed, number, epoch + 1) as random:
            draw = draw_sequences(cohort, fold.fit, each, random)
            draw = draw.take(random.permutation(len(draw)))
            trainer.learn(draw, features(draw), random)
        trainer.judge(stopping, features(stopping))
        trainer.save(checkpoint)
    return trainer.best.encoder
