"""Training and prediction beside plain float32 PyTorch on the same network."""

import multiprocessing
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.planted import build_cohorts
from benchmarks.timing import Cost, Row, time_call
from mdss.model.device import fast_dtype
from mdss.model.draws import as_tensor, draw_sequences, every_sequence
from mdss.model.fitting import Network, Trainer
from mdss.model.inputs import random_stains
from mdss.model.network import ORIENTATIONS, turned, weighted_loss
from mdss.model.patients import Patient
from mdss.model.saved import load_model
from mdss.model.training import train_model
from mdss.model.voting import predict_patient
from mdss.settings.training import TrainingSettings

SETTINGS = TrainingSettings()
BASELINE = "plain float32 PyTorch"


def plain_input(patches, stains=None):
    """(sequences, patches, 3, pixels, pixels), standardised, in PyTorch's default layout."""
    pixels = torch.from_numpy(np.stack(patches)).float() / 255
    if stains:
        stains = torch.from_numpy(np.stack(stains))
        darkness = (pixels - 1) * (1 + stains[:, None, None, None, 3] * pixels)
        pixels = (darkness.flatten(1, 3) @ stains[:, :3]).view(pixels.shape)
    pixels = pixels.permute(0, 1, 4, 2, 3).contiguous()
    mean = pixels.mean((1, 3, 4), keepdim=True)
    return (pixels - mean) / pixels.std((1, 3, 4), keepdim=True)


def plain_outputs(encoder, sequences):
    """The encoder's own modules, called one after another."""
    layers = [(layer.convolution, layer.normalisation, nn.ReLU()) for layer in encoder.cnn]
    maps = nn.Sequential(*sum(layers, ()))(sequences.flatten(0, 1))
    steps, _ = encoder.rnn(encoder.dropout(maps.mean((2, 3)).unflatten(0, sequences.shape[:2])))
    return steps.mean(1)


def plain_training(draw) -> Cost:
    network, random = Network(SETTINGS.dropout), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), SETTINGS.learning_rate)
    features, labels, weights = as_tensor(draw.features())[None], draw.labels(), draw.weights()

    def learn(count):
        for start in range(0, count, SETTINGS.batch_size):
            rows = slice(start, start + SETTINGS.batch_size)
            patches = draw.patches(rows)
            stains = random_stains(random, len(patches), SETTINGS.stain_jitter)
            batch = turned(plain_input(patches, stains), random.integers(ORIENTATIONS))
            logits = network.dense(plain_outputs(network.encoder, batch), features[:, rows])
            optimiser.zero_grad()
            weighted_loss(logits, labels[rows], weights[rows]).sum().backward()
            optimiser.step()

    learn(1)
    return time_call(lambda: learn(len(draw)))


@torch.no_grad()
def plain_score(model, patient):
    features = as_tensor(np.concatenate([slide.features for slide in patient.slides]))
    votes = []
    for rows in torch.arange(len(features)).split(SETTINGS.batch_size):
        batch = plain_input([patient.patches(i) for i in rows.tolist()])
        outputs = [(member, plain_outputs(member.encoder, batch)) for member in model.members]
        votes += [member.probabilities(out, features[rows])[0] > 0.5 for member, out in outputs]
    return float(torch.cat(votes).float().mean())


def plain_prediction(path, patients) -> tuple[Cost, list[float]]:
    model, scores = load_model(path), []
    plain_score(model, Patient("warm-up", patients[0].slides[:1]))
    return time_call(lambda: scores.extend(plain_score(model, p) for p in patients)), scores


def note(cost, draws):
    """The shares of the CPU time that go to the network's input, timed apart."""

    def read():
        for draw in draws:
            for row in range(len(draw)):
                draw.patches(slice(row, row + 1))

    def prepare():
        for draw in draws:
            deque(draw.inputs(SETTINGS.batch_size), maxlen=0)

    loading, preparing = (time_call(work).cpu_s / cost.cpu_s for work in (read, prepare))
    return f"{fast_dtype()}; loading {loading:.1%}, with restaining and scaling {preparing:.1%}"


def training_row(cohort, each, pool):
    random = np.random.default_rng(0)
    draw = draw_sequences(cohort, range(len(cohort)), each, random)
    draw = draw.take(random.permutation(len(draw)))
    trainer, features = Trainer(SETTINGS), as_tensor(draw.features())[None]
    cost = time_call(lambda: trainer.learn(draw, features, random))
    plain = pool.submit(plain_training, draw).result()
    return Row(
        f"Train an epoch of {len(draw)} sequences", cost, BASELINE, plain, note(cost, [draw])
    )


def prediction_row(path, patients, pool):
    model, scores = load_model(path), []
    cost = time_call(lambda: scores.extend(predict_patient(model, p).score for p in patients))
    plain, plain_scores = pool.submit(plain_prediction, path, patients).result()
    draws = [every_sequence(patient) for patient in patients]
    count = sum(map(len, draws))
    gap = np.abs(np.subtract(scores, plain_scores)).max()
    work = f"Score {count} sequences of {len(patients)} patient(s) with {model.card.folds} networks"
    return Row(work, cost, BASELINE, plain, f"{note(cost, draws)}; scores within {gap:.4f}")


def rows() -> Iterator[Row]:
    # The baseline has a process of its own, since mdss tunes the allocator of this one.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as temporary, pool:
        folder = Path(temporary)
        train, test = (
            [patient for patient in cohort if patient.sequence_count == 12]
            for cohort in build_cohorts("lymphocytes", 0, folder)
        )
        brief = TrainingSettings(max_epochs=2, sequences_per_patient=4)
        path = folder / "model.safetensors"
        train_model(train, brief, folder / "work", announce=lambda _: None)[0].save(path)
        for each in (4, 32):
            yield training_row(train, each, pool)
        yield prediction_row(path, test[::3], pool)
        yield prediction_row(path, [Patient("large", [p.slides[0] for p in test])], pool)
