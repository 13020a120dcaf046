"""Spoiling an image of tissue in known places. Dyes multiply the light, as real ones do."""

import numpy as np
from scipy import ndimage

# Optical densities in red, green and blue.
MELANIN = (0.55, 0.85, 1.15)
INKS = {
    "green": (0.65, 0.15, 0.25),
    "blue": (0.75, 0.35, 0.08),
    "red": (0.04, 0.55, 0.55),
    "black": (0.9, 0.9, 0.9),
}


def left_part(shape, share):
    where = np.zeros(shape[:2], bool)
    where[:, : round(shape[1] * share)] = True
    return where


def band(shape, width_px):
    """A slanting stripe through the middle."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    return np.abs(0.8 * (x - shape[1] / 2) + 0.6 * (y - shape[0] / 2)) < width_px / 2


def dyed(rgb, amount, densities):
    light = 10 ** -(np.float32(amount)[..., None] * np.float32(densities))
    return (rgb * light).round().astype(np.uint8)


def with_pigment(rgb, where, mpp, cover=0.6):
    """Clumps of melanin, some 5 um across, on a share `cover` of the area."""
    noise = np.random.default_rng(0).standard_normal(where.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, 1.5 / mpp)
    return dyed(rgb, where & (noise <= np.quantile(noise, cover)), MELANIN)


def with_blur(rgb, where, mpp, sigma_um):
    blurred = ndimage.gaussian_filter(rgb, sigma_um / mpp, axes=(0, 1), output=np.float32)
    return np.where(where[..., None], blurred.round().astype(np.uint8), rgb)


def with_ink(rgb, where, mpp, colour):
    """The pen is on the coverslip, so its edges are out of focus."""
    return dyed(rgb, ndimage.uniform_filter(np.float32(where), round(10 / mpp)), INKS[colour])


def with_fold(rgb, where):
    """Three layers of the section, the other two taken from elsewhere in the image."""
    layers = rgb * (rgb[::-1] / np.float32(250)) * (rgb[:, ::-1] / np.float32(250))
    return np.where(where[..., None], layers.clip(0, 255).astype(np.uint8), rgb)


def restained(rgb, strength):
    return (255 * (np.arange(256) / 255) ** strength).round().astype(np.uint8)[rgb]
