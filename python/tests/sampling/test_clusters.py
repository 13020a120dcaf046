import gzip
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from mdss.cells.classes import CLASS_NAMES
from mdss.sampling.clusters import Neighbours
from mdss.sampling.delaunay import short_edges
from tests.support.plain_sampling import plain_cluster_sizes, plain_edges


def as_set(edges):
    return {tuple(sorted(edge)) for edge in edges.tolist()}


@given(
    seed=st.integers(0, 2**32),
    count=st.integers(3, 300),
    radius=st.floats(0.5, 100),
    squeeze=st.sampled_from([1, 0.1, 0.001]),
    islands=st.integers(1, 4),
)
def test_short_edges_are_those_of_the_full_triangulation(seed, count, radius, squeeze, islands):
    random = np.random.default_rng(seed)
    homes = random.uniform(0, 600, (islands, 2))[random.integers(islands, size=count)]
    points = (homes + random.uniform(0, 80, (count, 2))) * (1, squeeze)
    classes = random.integers(-1, 2, count)
    assert as_set(short_edges(points, classes, radius)) == plain_edges(points, classes, radius)


@given(seed=st.integers(0, 2**32), radius=st.floats(1, 20))
def test_one_search_gives_the_clusters_of_every_smaller_radius(seed, radius):
    random = np.random.default_rng(seed)
    points, classes = random.uniform(0, 100, (200, 2)), random.integers(0, 2, 200)
    sizes = Neighbours(points, classes, 20).cluster_sizes(radius)
    assert sizes.tolist() == plain_cluster_sizes(points, classes, radius).tolist()


def test_cluster_sizes_are_qupaths(data):
    with gzip.open(data / "qupath/geojson/delaunay.geojson.gz") as file:
        features = json.load(file)["features"]
    nuclei = [shapely.geometry.shape(each["nucleusGeometry"]) for each in features]
    points = shapely.get_coordinates(shapely.centroid(nuclei)) * 0.499
    properties = [each["properties"] for each in features]
    classes = np.array([CLASS_NAMES.index(each["classification"]["name"]) for each in properties])
    measured = [each["measurements"] for each in properties]

    sizes = Neighbours(points, classes, 10).cluster_sizes(10)
    degrees = np.bincount(short_edges(points, classes, 10).ravel(), minlength=len(points))
    assert sizes.max() >= 5
    assert sizes.tolist() == [each["Cluster size"] for each in measured]
    assert degrees.tolist() == [each["Delaunay: Num neighbors"] for each in measured]


def test_cells_of_another_class_in_between_break_a_link():
    points = np.array([[0, 0], [8, 0], [4, 1], [4, -1]], float)
    assert Neighbours(points, np.array([0, 0, 1, 2]), 10).cluster_sizes(10).tolist() == [1] * 4
    assert Neighbours(points[:3], np.array([0, 0, 1]), 10).cluster_sizes(10).tolist() == [2, 2, 1]


@pytest.mark.parametrize(
    ("points", "sizes"),
    [
        ([], []),
        ([[5, 5]], [1]),
        ([[0, 0], [10, 0]], [1, 1]),  # strictly nearer than the radius
        ([[3, 3], [3, 3], [4, 9]], [3, 3, 3]),
        ([[0, 0], [4, 0], [8, 0], [30, 0]], [3, 3, 3, 1]),
        ([[0, 0], [1, 0], [90_000, 90_000]], [2, 2, 1]),
    ],
)
def test_points_that_have_no_triangulation(points, sizes):
    points = np.array(points, float).reshape(-1, 2)
    assert Neighbours(points, np.zeros(len(points)), 10).cluster_sizes(10).tolist() == sizes


def test_a_regular_lattice_has_every_edge_that_a_triangulation_may_choose():
    points = np.indices((12, 12)).reshape(2, -1).T * 4.0
    chosen = {tuple(sorted(t[[i, i - 1]])) for t in Delaunay(points).simplices for i in range(3)}
    assert chosen <= as_set(short_edges(points, np.zeros(len(points)), 8))
