"""The sampling rules worked out the slow and obvious way, sharing no code with mdss."""

import math
from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay

TUMOR, IMMUNE, OTHER = 0, 1, 2


def plain_edges(points, classes, radius):
    triangles = Delaunay(points).simplices.tolist()
    return {
        (a, b)
        for triangle in triangles
        for a, b in combinations(sorted(triangle), 2)
        if classes[a] == classes[b] >= 0 and math.dist(points[a], points[b]) < radius
    }


def plain_cluster_sizes(points, classes, radius):
    clusters = [{index} for index in range(len(points))]
    for a, b in plain_edges(points, classes, radius):
        joined = clusters[a] | clusters[b]
        for index in joined:
            clusters[index] = joined
    return np.array([len(cluster) for cluster in clusters])


def within(cells, left, top, side):
    return (cells.x >= left) & (cells.x < left + side) & (cells.y >= top) & (cells.y < top + side)


def white_share(rgb, left, top, side, level=217):
    """What lies beyond the image is glass."""
    box = rgb[round(top) : round(top + side), round(left) : round(left + side)]
    return 1 - (box.mean(axis=2) <= level).sum() / side**2


def plain_features(cells, chosen, clustered):
    areas, classes = cells.measurements["Nucleus: Area"].astype(float), cells.classes
    tumor, immune, other = (chosen & (classes == code) for code in (TUMOR, IMMUNE, OTHER))
    t, i = tumor.sum(), immune.sum()
    t_area, i_area = areas[tumor].sum(), areas[immune].sum()
    t_clustered, i_clustered = clustered[tumor].sum(), clustered[immune].sum()
    ratios = {
        "immune_tumor_area": (i_area + 30) / (t_area + 30),
        "immune_all_area": (i_area + 30) / (i_area + t_area + areas[other].sum() + 60),
        "immune_tumor_count": (i + 1) / (t + 1),
        "tumor_immune_size": ((t_area + 30) / (t + 1)) / ((i_area + 30) / (i + 1)),
        "tumor_clustered": (t_clustered + 1) / (t + 2),
        "immune_clustered": (i_clustered + 1) / (i + 2),
        "immune_tumor_clustered": (i_clustered + 1) / (t_clustered + 1),
    }
    return {name: math.log(ratio) for name, ratio in ratios.items()}
