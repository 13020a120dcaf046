"""A forest as flat arrays, voting as OpenCV's does inside QuPath."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.classifiers.qupath_json import Tree
from mdss.jit import kernel

# Cells that walk down a tree side by side. No step waits for the one before it, and their
# measurements stay in the fastest cache.
BLOCK = 128


@dataclass(frozen=True)
class Trees:
    """Nodes in depth-first order, so a node's left child is the next one.

    A leaf's threshold is NaN and its right child is itself, which makes it a place to wait.
    """

    roots: Ints
    feature: Ints
    threshold: Floats
    right: Ints
    vote: Ints
    class_count: int

    @classmethod
    def flatten(cls, trees: Sequence[Tree], feature_count: int, class_count: int) -> Self:
        """Raises ValueError where walking the trees would leave an array."""
        nodes = [node for tree in trees for node in tree.nodes]
        feature = np.array([node.splits[0].var if node.splits else 0 for node in nodes], np.uint32)
        threshold = np.array([node.splits[0].le if node.splits else np.nan for node in nodes])
        vote = np.array([node.norm_class_idx for node in nodes], np.uint32)
        if feature.max() >= feature_count or vote.max() >= class_count:
            raise ValueError("a tree uses a measurement or a class that is not listed")
        roots = np.cumsum([0, *(len(tree.nodes) for tree in trees[:-1])], dtype=np.uint32)
        right = np.array(_right_children(trees), np.uint32)
        return cls(roots, feature, threshold.astype(np.float32), right, vote, class_count)

    def scores(self, features: Floats) -> Ints:
        """Votes, one row a cell and one column a class."""
        votes = np.zeros((len(features), self.class_count), np.int32)
        rows = np.ascontiguousarray(features, np.float32)
        _count_votes(rows, self.roots, self.feature, self.threshold, self.right, self.vote, votes)
        return votes


def _right_children(trees: Sequence[Tree]) -> list[int]:
    right: list[int] = []
    for tree in trees:
        waiting: list[int] = []  # splits whose right branch has not begun
        finished = False
        for node in tree.nodes:
            if finished:
                raise ValueError("a tree has nodes after its last leaf")
            index = len(right)
            right.append(index)
            if node.splits:
                waiting.append(index)
            elif waiting:
                right[waiting.pop()] = index + 1
            else:
                finished = True
        if not finished:
            raise ValueError("a tree ends before its last leaf")
    return right


@kernel
def _count_votes(
    rows: Floats,
    roots: Ints,
    feature: Ints,
    threshold: Floats,
    right: Ints,
    vote: Ints,
    votes: Ints,
) -> None:
    at = np.empty(BLOCK, np.uint32)
    walking = np.empty(BLOCK, np.uint32)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for root in roots:
            count = len(block)
            for cell in range(count):
                at[cell], walking[cell] = root, cell
            while count:
                kept = np.uint32(0)
                for place in range(count):
                    index = walking[place]
                    node = at[index]
                    # Arithmetic in place of a branch, which would be mispredicted half the
                    # time. NaN compares false, and so goes right.
                    left = np.int64(block[index, feature[node]] <= threshold[node])
                    child = right[node] + left * (node + 1 - np.int64(right[node]))
                    at[index] = child
                    walking[kept] = index
                    kept = np.uint32(kept + (child != node))
                count = int(kept)
            for cell in range(len(block)):
                votes[start + cell, vote[at[cell]]] += 1
