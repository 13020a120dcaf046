"""Between masks and shapely regions. A mask's pixel is `downsample` slide pixels wide."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Ints, Mask


def mask_to_region(mask: Mask, downsample: float) -> shapely.MultiPolygon:
    """The exact outline of the mask's pixels."""
    edges = np.concatenate([_level_edges(mask), _level_edges(mask.T)[..., ::-1]])
    if not len(edges):
        return shapely.MultiPolygon()
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges * float(downsample))))
    x, y = (shapely.get_coordinates(shapely.point_on_surface(faces)) / downsample).astype(int).T
    return shapely.multipolygons(faces[mask[y, x]])


def _level_edges(mask: Mask) -> Ints:
    """The horizontal stretches of the outline, as pairs of (x, y)."""
    padded = np.pad(mask, 1).view(np.int8)
    side = padded[1:] - padded[:-1]  # which side of the line the mask lies on, or 0
    y, x = np.divmod(np.flatnonzero(side[:, 1:] != side[:, :-1]), side.shape[1] - 1)
    corners = np.column_stack([x, y])
    starts = np.flatnonzero(side[y, x + 1])
    return np.stack([corners[starts], corners[starts + 1]], axis=1)


def region_to_mask(
    region: BaseGeometry,
    shape: tuple[int, ...],
    downsample: float,
    origin: tuple[float, float] = (0, 0),
) -> Mask:
    """The pixels whose centres lie in the region. `origin` is the mask's corner on the slide."""
    height, width = shape
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(region)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    points = (points - origin) / downsample - 0.5  # pixel centres are now whole numbers
    joined = ring[1:] == ring[:-1]
    (x0, y0), (x1, y1) = points[:-1][joined].T, points[1:][joined].T
    first, last = np.sort(np.ceil([y0, y1]).clip(0, height).astype(int), axis=0)
    counts = last - first
    edge = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(edge)) - (counts.cumsum() - counts - first)[edge]
    crossings = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    # Along a row, each crossing of the outline turns outside to inside or back.
    turns = np.sort(rows * width + np.ceil(crossings).clip(0, width).astype(int))
    inside = np.arange(len(turns) + 1) % 2 == 1
    return np.repeat(inside, np.diff(turns, prepend=0, append=height * width)).reshape(shape)
