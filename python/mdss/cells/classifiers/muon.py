"""The Muon optimiser (Jordan et al., 2024) for convolutions that a batch norm follows.

It moves a layer equally far in all its directions, and so needs a fraction of Adam's steps.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

MOMENTUM = 0.9
# Of an odd polynomial that, applied a few times, takes any singular value to about 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
ROUNDS = 4


class Muon:
    def __init__(self, filters: Sequence[Tensor]) -> None:
        self.filters = filters
        self.momenta = [torch.zeros_like(weights) for weights in filters]

    def step(self, rate: float) -> None:
        for weights, momentum in zip(self.filters, self.momenta, strict=True):
            assert weights.grad is not None
            momentum.lerp_(weights.grad, 1 - MOMENTUM)
            direction = orthogonalised(weights.grad.lerp(momentum, MOMENTUM).flatten(1))
            # The batch norm ignores the weights' size. Fixing it does the work of weight decay.
            weights.data *= len(weights) ** 0.5 / weights.data.norm()
            weights.data -= rate * direction.view(weights.shape)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ROUNDS):
        square = matrix @ matrix.T
        matrix = LINEAR * matrix + (CUBIC * square + QUINTIC * square @ square) @ matrix
    return matrix
