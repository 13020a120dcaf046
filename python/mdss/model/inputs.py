"""From stored patches to the network's input: stain augmentation and standardisation."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from mdss.arrays import Floats, Rgb
from mdss.jit import kernel
from mdss.model.device import best_device

# A stain is five rows of R, G, B: a 3 x 3 mixing matrix, a change of strength, and a tint.
UNCHANGED_STAIN = np.eye(5, 3, dtype=np.float32)
# Hematoxylin, eosin and the residual, by Ruifrok and Johnston (2001).
STAIN_VECTORS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
LEAST_DEVIATION = 1e-3  # keeps a blank sequence finite


def random_stain(random: np.random.Generator, jitter: float) -> Floats:
    """Vary the amount of each dye, the dyes' hues, the overall strength and the scanner's tint."""
    amounts = np.exp(jitter * random.uniform(-1.5, 1.5, 3))
    dyes = STAIN_VECTORS + jitter * random.uniform(-0.5, 0.5, (3, 3))
    mixing = np.linalg.solve(STAIN_VECTORS, amounts[:, None] * dyes)
    strength = jitter * (random.uniform(-2, 2) + random.uniform(-0.5, 0.5, 3))
    tint = jitter * random.uniform(-0.15, 0.15, 3)
    return np.vstack([mixing, strength, tint]).astype(np.float32)


@kernel
def restain(pixels: Rgb, stain: Floats, out: Floats) -> None:
    """Write flat R, G, B values in another stain, as brightness from -1 (black) to 0 (white).

    By Beer and Lambert, 1 + k times the dye turns darkness d into 1 - (1 - d) ** (1 + k). Here it
    becomes d + k d (1 - d), which is equal for k of 0 and 1, close between, and needs no power.
    """
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = stain[0], stain[1], stain[2]
    (more_r, more_g, more_b), (tint_r, tint_g, tint_b) = stain[3], stain[4]
    one, step = np.float32(1), np.float32(1 / 255)
    for i in range(len(pixels) // 3):
        r = np.float32(pixels[3 * i]) * step
        g = np.float32(pixels[3 * i + 1]) * step
        b = np.float32(pixels[3 * i + 2]) * step
        r = (r - one) * (one + more_r * r)
        g = (g - one) * (one + more_g * g)
        b = (b - one) * (one + more_b * b)
        out[3 * i] = r * rr + g * gr + b * br + tint_r
        out[3 * i + 1] = r * rg + g * gg + b * bg + tint_g
        out[3 * i + 2] = r * rb + g * gb + b * bb + tint_b


def network_input(
    sequences: Sequence[Rgb] | Rgb, dtype: torch.dtype, stains: Iterable[Floats] | None = None
) -> torch.Tensor:
    """Standardise each sequence by its own mean and deviation: (sequences, 20, 3, 100, 100).

    The channels stay last in memory, where convolutions are fastest. One sequence is worked on at
    a time, so that it stays in the processor's cache.
    """
    batch = torch.empty(len(sequences), *sequences[0].shape, dtype=dtype)
    values = torch.empty(sequences[0].size)
    stains = [UNCHANGED_STAIN] * len(sequences) if stains is None else stains
    for patches, stain, out in zip(sequences, stains, batch, strict=True):
        restain(patches.reshape(-1), stain, values.numpy())
        values -= values.mean()
        deviation = (float(values @ values) / len(values)) ** 0.5
        out.view(-1).copy_(values.mul_(1 / max(deviation, LEAST_DEVIATION)))
    return batch.to(best_device()).permute(0, 1, 4, 2, 3)
