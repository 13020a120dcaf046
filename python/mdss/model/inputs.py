"""From stored patches to the network's input: stain augmentation and standardisation."""

from collections.abc import Sequence

import numpy as np
import torch

from mdss.arrays import Floats, Ints, Rgb
from mdss.jit import kernel
from mdss.model.device import best_device

# A stain is four rows of R, G, B: a 3 x 3 mixing matrix, and a change of strength.
UNCHANGED_STAIN = np.eye(4, 3, dtype=np.float32)
# Hematoxylin, eosin and the residual, by Ruifrok and Johnston (2001).
STAIN_VECTORS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
LEAST_DEVIATION = 1e-3  # a quarter of a grey level; keeps a blank sequence finite


def random_stains(random: np.random.Generator, count: int, jitter: float) -> list[Floats]:
    """Vary the amount of each dye, the dyes' hues and the overall strength."""

    def within(limit: float, rows: int, columns: int) -> Floats:
        return jitter * random.uniform(-limit, limit, (count, rows, columns))

    dyes = np.exp(within(1.5, 3, 1)) * (STAIN_VECTORS + within(0.5, 3, 3))
    mixing = np.linalg.solve(STAIN_VECTORS, dyes)
    strength = within(2, 1, 1) + within(0.5, 1, 3)
    return list(np.concatenate([mixing, strength], axis=1, dtype=np.float32))


def network_input(
    sequences: Sequence[Rgb], dtype: torch.dtype, stains: Sequence[Floats] = ()
) -> torch.Tensor:
    """Standardise each colour of each sequence: (sequences, patches, 3, pixels, pixels).

    The colours stay last in memory, where convolutions are fastest.
    """
    batch = torch.empty(len(sequences), *sequences[0].shape, dtype=dtype)
    bits = batch.view(torch.int16 if dtype == torch.bfloat16 else torch.int32).numpy()
    stains = stains or [UNCHANGED_STAIN] * len(sequences)
    for patches, stain, out in zip(sequences, stains, bits, strict=True):
        rows = patches.reshape(-1, 3 * patches.shape[-2])
        mean, deviation = _moments(rows, stain)
        _standardise(rows, stain, mean, deviation, out.reshape(rows.shape))
    return batch.to(best_device()).permute(0, 1, 4, 2, 3)


@kernel
def restain(pixels: Rgb, stain: Floats, out: Floats) -> None:
    """Write a row of R, G, B values in another stain, from -1 (black) to 0 (white).

    By Beer and Lambert, 1 + k times the dye turns darkness d into 1 - (1 - d) ** (1 + k). Here it
    becomes d + k d (1 - d), which is equal for k of 0 and 1, close between, and needs no power.
    """
    rr, rg, rb = stain[0, 0], stain[0, 1], stain[0, 2]
    gr, gg, gb = stain[1, 0], stain[1, 1], stain[1, 2]
    br, bg, bb = stain[2, 0], stain[2, 1], stain[2, 2]
    more_r, more_g, more_b = stain[3, 0], stain[3, 1], stain[3, 2]
    one, step = np.float32(1), np.float32(1 / 255)
    for i in range(len(pixels) // 3):
        r = np.float32(pixels[3 * i]) * step
        g = np.float32(pixels[3 * i + 1]) * step
        b = np.float32(pixels[3 * i + 2]) * step
        r = (r - one) * (one + more_r * r)
        g = (g - one) * (one + more_g * g)
        b = (b - one) * (one + more_b * b)
        out[3 * i] = r * rr + g * gr + b * br
        out[3 * i + 1] = r * rg + g * gg + b * bg
        out[3 * i + 2] = r * rb + g * gb + b * bb


@kernel
def _moments(rows: Rgb, stain: Floats) -> tuple[Floats, Floats]:
    """The mean and deviation of each colour after restaining, repeated along a row."""
    width = rows.shape[1]
    values = np.empty(width, np.float32)
    # One sum a column, since additions to a single sum could not be vectorised.
    sums, squares = np.zeros(width), np.zeros(width)
    for row in range(len(rows)):
        restain(rows[row], stain, values)
        for i in range(width):
            value = np.float64(values[i])
            sums[i] += value
            squares[i] += value * value
    mean, deviation = np.empty(width, np.float32), np.empty(width, np.float32)
    for colour in range(3):
        average = sums[colour::3].mean() / len(rows)
        variance = squares[colour::3].mean() / len(rows) - average**2
        mean[colour::3] = average
        deviation[colour::3] = np.sqrt(max(variance, LEAST_DEVIATION**2))
    return mean, deviation


@kernel
def _standardise(rows: Rgb, stain: Floats, mean: Floats, deviation: Floats, out: Ints) -> None:
    """Write the bits of float32 values, or their rounded upper halves, which are bfloat16."""
    values, gain = np.empty_like(mean), np.float32(1) / deviation
    bits = values.view(np.int32)
    dropped = 32 - 8 * out.itemsize
    half = (1 << dropped) >> 1
    for row in range(len(rows)):
        restain(rows[row], stain, values)
        for i in range(len(values)):
            values[i] = (values[i] - mean[i]) * gain[i]
        for i in range(len(values)):
            out[row, i] = (bits[i] + half) >> dropped
