"""Test images, and slow but plain versions of the detector's steps. These images have no frame."""

import heapq
from itertools import count

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage

from mdss.cells.table import concatenate
from mdss.settings.detection import DetectionSettings
from mdss.watershed.detect import detect_cells
from tests.support.array_slides import slide_from_array

SQUARE = np.ones((3, 3), bool)
seeds = st.integers(0, 2**16)
# Wide enough for several of the segments and words in which kernels take a row.
shapes = st.tuples(st.integers(1, 80), st.integers(1, 300))


def framed(image):
    return np.pad(image, 1)


def landscape(shape, seed, smoothness=2):
    """Hills and hollows over the whole 16-bit range."""
    image = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), smoothness)
    return ((image - image.min()) / (np.ptp(image) or 1) * 65535).astype(np.uint16)


def blobs(shape, seed, share=0.4, smoothness=2):
    image = landscape(shape, seed, smoothness)
    return image > np.quantile(image, 1 - share)


def discs(shape, *circles):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return np.any([np.hypot(x - cx, y - cy) <= radius for cx, cy, radius in circles], axis=0)


def labels_of(runs, shape):
    labels = framed(np.zeros(shape, np.int32))
    runs.paint(labels, np.arange(1, runs.count + 1, dtype=np.int32))
    return labels[1:-1, 1:-1]


def flood(labels, ranks):
    """Spread the labels over the pixels of positive rank, lowest first, with a heap."""
    edge = np.pad(np.zeros(labels.shape, bool), 1, constant_values=True)
    labels, ranks = framed(labels), framed(ranks * (labels == 0))
    heap, arrivals = [], count()

    def push(y, x):
        if ranks[y, x]:
            heapq.heappush(heap, (int(ranks[y, x]), next(arrivals), y, x))
            ranks[y, x] = 0

    for y, x in np.argwhere(ndimage.binary_dilation(edge | (labels > 0))).tolist():
        push(y, x)
    while heap:
        *_, y, x = heapq.heappop(heap)
        around = (y - 1, x), (y, x - 1), (y, x + 1), (y + 1, x)
        if len(beside := {labels[pixel] for pixel in around} - {0}) == 1:
            labels[y, x] = beside.pop()
            for pixel in around:
                push(*pixel)
    return labels[1:-1, 1:-1]


def detect(rgb, region=None, *, mpp=0.5, workers=1, **changes):
    slide, settings = slide_from_array(rgb, mpp), DetectionSettings(**changes)
    return concatenate(detect_cells(slide, region, settings, workers=workers))
