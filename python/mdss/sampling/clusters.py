"""Clusters as QuPath's Delaunay cluster features define them."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mdss.arrays import Floats, Ints
from mdss.sampling.delaunay import short_edges


class Neighbours:
    """Same-class Delaunay neighbours, found once for every radius up to `largest_radius`."""

    def __init__(self, points: Floats, classes: Ints, largest_radius: float) -> None:
        self._count = len(points)
        self._edges = short_edges(points, classes, largest_radius)
        ends = points.take(self._edges, axis=0)
        self._lengths = np.hypot(*(ends[:, 0] - ends[:, 1]).T)

    def cluster_sizes(self, radius: float) -> Ints:
        """For each point, how many points its cluster has, itself included."""
        edges = self._edges[self._lengths < radius]
        graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), (self._count, self._count))
        labels: Ints = connected_components(graph, directed=False)[1]
        return np.bincount(labels)[labels]
