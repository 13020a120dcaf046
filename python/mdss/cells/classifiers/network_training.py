"""Training the cell network on crops whose stain, scale and direction vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from mdss.arrays import Floats, Ints, Rgb
from mdss.cells.classes import CLASS_NAMES, IMMUNE
from mdss.cells.classifiers.classifier import Origin
from mdss.cells.classifiers.examples import Example, class_weights
from mdss.cells.classifiers.muon import Muon
from mdss.cells.classifiers.network import (
    DENSITY,
    MAX_DENSITY,
    CellNetwork,
    export_network,
    new_network,
    run_network,
    window_logits,
    windows,
)
from mdss.jit import kernel
from mdss.parallel import progress
from mdss.settings.detection import DetectionSettings

CROP_PX, CROPS_A_STEP = 160, 8
MIN_STEPS, MAX_STEPS, CELLS_A_STEP = 800, 6000, 5
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.05
FILTER_SPEED = 7.5  # Muon's learning rate, over Adam's for the other weights
# Each piece with this many labels is drawn equally often, and a crop's cells share much of its
# weight. Otherwise crowded tumor drowns out stroma, whose few nuclei then come out as tumor.
FULL_PIECE_CELLS, SHARING, SHARING_OFFSET = 100, 0.75, 4.0
CLASS_BALANCE = 0.3
CALIBRATION_ROUNDS = 200
# Touching lymphocytes are often detected as one. Of BRCA-M2C's, 7% have no detection of their own.
IMMUNE_SURPLUS = 1.08
PIECE_PX, MAX_PIECES = 512, 600  # under 1 GB of pixels
# The widest factors by which a crop's size, both stains, and each stain alone are changed.
SCALE, STRENGTH, EACH_STAIN = 1.2, 1.5, 1.3
# Some crops imitate a thick, overstained section: darker still, and veiled in hematoxylin.
DARK_SHARE, DARK_STRENGTH, DARK_VEIL = 0.1, 1.8, 0.5
HUE_SPREAD, GLASS_SPREAD = 0.05, 0.03  # standard deviations, in optical density

_DEFAULTS = DetectionSettings()
STAINS = np.array(
    [_DEFAULTS.hematoxylin, _DEFAULTS.eosin, np.cross(_DEFAULTS.hematoxylin, _DEFAULTS.eosin)]
)


@dataclass(frozen=True)
class Piece:
    rgb: Rgb
    positions: Floats
    labels: Ints


def fit_network(examples: Sequence[Example], origin: Origin, seed: int, workers: int) -> bytes:
    random = np.random.default_rng(seed)
    threads = torch.get_num_threads()
    torch.set_num_threads(workers)
    try:
        pieces = _read_pieces(examples, random)
        network = _train(pieces, seed, random)
        _calibrate(network, pieces)
        return export_network(network, origin)
    finally:
        torch.set_num_threads(threads)


def _train(pieces: Sequence[Piece], seed: int, random: np.random.Generator) -> CellNetwork:
    sizes = np.array([len(piece.labels) for piece in pieces])
    labels = np.concatenate([piece.labels for piece in pieces])
    steps = int(np.clip(len(labels) // CELLS_A_STEP, MIN_STEPS, MAX_STEPS))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = new_network()
    muon = Muon([weights for weights in network.parameters() if weights.ndim == 4])
    others = [weights for weights in network.parameters() if weights.ndim != 4]
    optimiser = torch.optim.AdamW(others, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.1)
    by_class = class_weights(labels, CLASS_BALANCE)
    chances = np.sqrt(np.minimum(sizes, FULL_PIECE_CELLS))
    chances /= chances.sum()
    for _ in progress(range(steps), "Training the cell network"):
        chosen = [pieces[index] for index in random.choice(len(pieces), CROPS_A_STEP, p=chances)]
        densities, image, positions, wanted = _draw_batch(chosen, random)
        logits = run_network(network, densities, image, positions)
        shares = by_class[wanted] / (np.bincount(image)[image] + SHARING_OFFSET) ** SHARING
        losses = cross_entropy(logits, logits.new_tensor(wanted).long(), reduction="none")
        loss = losses @ logits.new_tensor(shares / shares.sum())
        network.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        muon.step(FILTER_SPEED * float(schedule.get_last_lr()[0]))
        schedule.step()
    return network


@torch.no_grad()
def _calibrate(network: CellNetwork, pieces: Sequence[Piece]) -> None:
    """TIL scores are ratios of counts, so call each class about as often as it is labelled."""
    network.eval()
    logits = torch.cat([window_logits(network, piece.rgb, piece.positions) for piece in pieces])
    labels = np.concatenate([piece.labels for piece in pieces])
    wanted = np.bincount(labels, np.where(labels == IMMUNE, IMMUNE_SURPLUS, 1), len(CLASS_NAMES))
    output = network.head[-1]
    assert isinstance(output, nn.Linear)
    offsets = matching_offsets(logits.cpu().numpy(), wanted / wanted.sum())
    output.bias.add_(logits.new_tensor(offsets))


def matching_offsets(logits: Floats, shares: Floats) -> Floats:
    """What to add to each class's logit so that it gets its share of the calls."""
    offsets, spread = np.zeros(logits.shape[1]), logits.std(axis=1).mean()
    wanted = shares * len(logits)
    for step in range(1, CALIBRATION_ROUNDS + 1):
        called = np.bincount((logits + offsets).argmax(axis=1), minlength=len(offsets))
        offsets += spread * np.log((wanted + 1) / (called + 1)) / step**0.5
    return offsets


def _read_pieces(examples: Sequence[Example], random: np.random.Generator) -> list[Piece]:
    planned = []
    examples = [example for example in examples if len(example.cells)]
    for example in examples:
        with example.source.open() as slide:
            planned.append(list(windows(example.cells, slide.mpp, PIECE_PX)))
    share = MAX_PIECES / sum(map(len, planned))
    pieces = []
    for example, own in zip(examples, planned, strict=True):
        with example.source.open() as slide:
            for index in random.permutation(len(own))[: max(1, int(share * len(own)))]:
                window = own[index]
                labels = example.cells.classes[window.members]
                pieces.append(Piece(window.read(slide), window.positions, labels))
    return pieces


def _draw_batch(
    pieces: Sequence[Piece], random: np.random.Generator
) -> tuple[Floats, Ints, Floats, Ints]:
    """A crop of each piece; and for each cell in them, its crop, position and label."""
    densities = np.empty((len(pieces), CROP_PX, CROP_PX, 3), np.float32)
    positions, labels = [], []
    for piece, crop in zip(pieces, densities, strict=True):
        turn = _random_turn(random)
        anchor = random.uniform(0.25, 0.75, 2) * CROP_PX
        corner = random.choice(piece.positions) - turn @ anchor
        _draw_crop(piece.rgb, DENSITY, corner, turn, *_random_stain(random), crop)
        moved = (piece.positions - corner) @ np.linalg.inv(turn).T
        inside = (np.abs(moved - CROP_PX / 2) < CROP_PX / 2 - 8).all(axis=1)
        positions.append(moved[inside])
        labels.append(piece.labels[inside])
    image = np.repeat(np.arange(len(pieces)), [len(own) for own in labels])
    return densities, image, np.concatenate(positions), np.concatenate(labels)


def _random_turn(random: np.random.Generator) -> Floats:
    """A rotation, a change of scale and perhaps a reflection, from the crop to its piece."""
    angle = random.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.asarray(rotation * [1, random.choice([-1, 1])] * SCALE ** random.uniform(-1, 1))


def _random_stain(random: np.random.Generator) -> tuple[Floats, Floats]:
    """A matrix on optical densities that gives each stain another strength and hue, and a tint."""
    darker, veiled = random.random(2) * (random.random() < DARK_SHARE)
    strengths = STRENGTH ** random.uniform(-1, 1) * EACH_STAIN ** random.uniform(-1, 1, (3, 1))
    restained = DARK_STRENGTH**darker * strengths * (STAINS + random.normal(0, HUE_SPREAD, (3, 3)))
    tint = random.normal(0, GLASS_SPREAD, 3) + DARK_VEIL * veiled * STAINS[0]
    return np.linalg.solve(STAINS, restained).astype(np.float32), tint.astype(np.float32)


@kernel
def _draw_crop(
    rgb: Rgb,
    density: Floats,
    corner: Floats,
    turn: Floats,
    stain: Floats,
    tint: Floats,
    out: Floats,
) -> None:
    height, width, _ = rgb.shape
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            x = corner[0] + turn[0, 0] * (column + 0.5) + turn[0, 1] * (row + 0.5) - 0.5
            y = corner[1] + turn[1, 0] * (column + 0.5) + turn[1, 1] * (row + 0.5) - 0.5
            red = green = blue = np.float32(0)
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                red = _density_at(rgb, density, x, y, 0)
                green = _density_at(rgb, density, x, y, 1)
                blue = _density_at(rgb, density, x, y, 2)
            for band in range(3):
                value = red * stain[0, band] + green * stain[1, band] + blue * stain[2, band]
                out[row, column, band] = min(max(value + tint[band], 0), MAX_DENSITY)


@kernel
def _density_at(rgb: Rgb, density: Floats, x: float, y: float, band: int) -> np.float32:
    left, top = np.uint64(x), np.uint64(y)
    right, bottom = left + np.uint64(1), top + np.uint64(1)
    across, down = x - left, y - top
    upper = rgb[top, left, band] * (1 - across) + rgb[top, right, band] * across
    lower = rgb[bottom, left, band] * (1 - across) + rgb[bottom, right, band] * across
    return np.float32(density[np.uint8(upper * (1 - down) + lower * down + 0.5)])
