"""The few image filters that a survey needs. Importing SciPy's would cost more than the survey."""

import numpy as np

from mdss.arrays import Floats, Ints, Mask, Rgb
from mdss.jit import kernel


@kernel
def _overlaps(start: float, scale: float, count: int, limit: int) -> tuple[Ints, Floats]:
    """For each output pixel on an axis: its first source pixel, and the weights from there on."""
    span = min(int(np.ceil(scale)) + 1, limit)
    first = np.empty(count, np.int64)
    weights = np.empty((count, span), np.float32)
    for i in range(count):
        low = start + i * scale
        first[i] = min(int(low), limit - span)
        for k in range(span):
            pixel = first[i] + k
            weights[i, k] = max(0.0, min(low + scale, pixel + 1) - max(low, pixel)) / scale
    return first, weights


@kernel
def average_areas(source: Rgb, x: float, y: float, scale: float, width: int, height: int) -> Rgb:
    """Each output pixel is the exact mean of a square of side `scale`, the first at (x, y)."""
    first_row, row_weights = _overlaps(y, scale, height, source.shape[0])
    first_column, column_weights = _overlaps(x, scale, width, source.shape[1])
    rows = source.reshape(source.shape[0], -1)
    line = np.empty(rows.shape[1], np.float32)
    out = np.empty((height, width, 3), np.uint8)
    for i in range(height):
        line[:] = 0
        for k in range(row_weights.shape[1]):
            weight, row = row_weights[i, k], rows[first_row[i] + k]
            if weight > 0:
                for j in range(len(line)):
                    line[j] += weight * np.float32(row[j])
        for j in range(width):
            red = green = blue = np.float32(0.5)  # so that truncation rounds
            for k in range(column_weights.shape[1]):
                weight, at = column_weights[j, k], np.uint64(3 * (first_column[j] + k))
                red += weight * line[at]
                green += weight * line[at + np.uint64(1)]
                blue += weight * line[at + np.uint64(2)]
            out[i, j, 0], out[i, j, 1], out[i, j, 2] = red, green, blue
    return out


@kernel
def windows_over(image: Floats | Ints, radius: int, limit: float) -> Mask:
    """Where the sum over the square around a pixel, as far as it lies in the image, is higher."""
    height, width = image.shape
    out = np.empty((height, width), np.bool_)
    columns = np.zeros(width + 2 * radius + 1)
    inner = columns[radius + 1 :]
    for y in range(-radius, height):
        if y + radius < height:
            for x in range(width):
                inner[x] += image[y + radius, x]
        if y > radius:
            for x in range(width):
                inner[x] -= image[y - radius - 1, x]
        if y >= 0:
            total, entering = inner[:radius].sum(), inner[radius:]
            for x in range(width):
                total += entering[x] - columns[x]
                out[y, x] = total > limit
    return out


def count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def dilate(mask: Mask, radius: int) -> Mask:
    """By a square, from shifted copies. Each shift can be as long as the reach so far."""
    out = mask.copy()
    reach = 0
    while reach < radius:
        shift = min(reach + 1, radius - reach)
        for lines in (out, out.T):
            lines[shift:] |= lines[:-shift]
            lines[:-shift] |= lines[shift:]
        reach += shift
    return out


def erode(mask: Mask, radius: int) -> Mask:
    """The image's border wears nothing away."""
    return ~dilate(~mask, radius)


@kernel
def _root(parents: Ints, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _join_runs(starts: Ints, ends: Ints, stride: int) -> Ints:
    """For each run of pixels, one run that stands for all those connected to it."""
    parents = np.arange(len(starts))
    above = 0
    for run in range(len(starts)):
        while ends[above] + stride <= starts[run]:
            above += 1
        other = above
        while starts[other] + stride < ends[run]:
            parents[_root(parents, other)] = _root(parents, run)
            other += 1
    for run in range(len(starts)):
        parents[run] = _root(parents, run)
    return parents


def keep_pieces(mask: Mask, least: float, *, counting: Mask | None = None) -> Mask:
    """The 4-connected pieces that have at least `least` pixels, or as many of `counting`."""
    padded = np.pad(mask, ((0, 0), (1, 1)))
    edges = np.flatnonzero(np.diff(padded.ravel())) + 1
    if not len(edges):
        return mask.copy()
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    sizes = ends - starts
    if counting is not None:
        counted = np.flatnonzero(np.pad(counting, ((0, 0), (1, 1))))
        sizes = np.searchsorted(counted, ends) - np.searchsorted(counted, starts)
    pieces = _join_runs(starts, ends, padded.shape[1])
    stretches = np.zeros(len(edges) + 1, np.bool_)
    stretches[1::2] = np.bincount(pieces, sizes)[pieces] >= least
    kept = np.repeat(stretches, np.diff(edges, prepend=0, append=padded.size))
    return np.ascontiguousarray(kept.reshape(padded.shape)[:, 1:-1])
