"""Greyscale reconstruction by dilation, 8-connected."""

import numpy as np

from mdss.jit import kernel
from mdss.watershed.images import TOP_LEVEL, Levels


@kernel
def reconstruct(marker: Levels, ceiling: Levels) -> None:
    height, width = marker.shape
    for y in range(1, height - 1):
        row, above, top = marker[y], marker[y - 1], ceiling[y]
        for x in range(width - 2):
            row[x + 1] = min(top[x + 1], max(row[x + 1], above[x], above[x + 1], above[x + 2]))
        v = row[0]
        for x in range(width):
            v = min(max(v, row[x]), top[x])
            row[x] = v
    for y in range(height - 2, 0, -1):
        row, above, top = marker[y], marker[y + 1], ceiling[y]
        for x in range(width - 2):
            row[x + 1] = min(top[x + 1], max(row[x + 1], above[x], above[x + 1], above[x + 2]))
        v = row[0]
        for x in range(width - 1, -1, -1):
            v = min(max(v, row[x]), top[x])
            row[x] = v
    m, c = marker.ravel(), ceiling.ravel()
    heads = np.zeros(TOP_LEVEL + 1, np.int32)
    pixel = np.empty(2 * len(m) + 1, np.int32)
    after = np.empty(2 * len(m) + 1, np.int32)
    n = 0
    steps = (-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1)
    for p in range(width + 1, len(m) - width - 1):
        go = False
        for s in steps:
            go |= m[p + s] < min(m[p], c[p + s])
        if go:
            n += 1
            pixel[n], after[n], heads[m[p]] = p, heads[m[p]], n
    for level in range(TOP_LEVEL, 0, -1):
        while heads[level]:
            p = pixel[heads[level]]
            heads[level] = after[heads[level]]
            if m[p] != level:
                continue
            for s in steps:
                v = min(level, c[p + s])
                if m[p + s] < v:
                    m[p + s] = v
                    n += 1
                    pixel[n], after[n], heads[v] = p + s, heads[v], n
