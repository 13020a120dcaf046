"""The CNN-RNN: five convolutions a patch, an LSTM over the sequence, and two dense layers."""

from copy import deepcopy
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

# Channels, kernel size, stride and padding. A patch shrinks from 100 px to 25, 12, 10, 5 and 5,
# with no pixel left over at any edge.
CONVOLUTIONS = ((32, 4, 4, 0), (64, 3, 2, 0), (64, 3, 1, 0), (64, 2, 2, 0), (64, 3, 1, 1))
TEXTURE_WIDTH = CONVOLUTIONS[0][0]
TEXTURE_STEP = 3  # a ninth of the places is plenty for a mean
RNN_WIDTH = 32
DENSE_WIDTH = 32
ORIENTATIONS = 8  # four quarter turns, each also mirrored


def turned(image: Tensor, orientation: int) -> Tensor:
    image = image.rot90(orientation % 4, (-2, -1))
    return image.flip(-1) if orientation >= 4 else image


class Layer(nn.Module):
    """A convolution, batch normalisation and ReLU, in the precision of the input."""

    def __init__(self, channels: int, width: int, size: int, stride: int, padding: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, width, size, stride, padding, bias=False)
        self.normalisation: nn.BatchNorm2d | None = nn.BatchNorm2d(width)

    def forward(self, maps: Tensor, orientation: int) -> Tensor:
        """Turning the kernels acts as turning every patch the other way, at almost no cost."""
        layer = self.convolution
        weight = turned(layer.weight, orientation) if orientation else layer.weight
        maps = torch.conv2d(maps, weight.to(maps.dtype), layer.bias, layer.stride, layer.padding)
        if self.normalisation:
            maps = self.normalisation(maps)
        return maps.relu_()

    def freeze(self, dtype: torch.dtype) -> None:
        """Fold the normalisation into the convolution."""
        assert self.normalisation
        self.convolution = fuse_conv_bn_eval(self.convolution, self.normalisation).to(dtype)
        weight = self.convolution.weight
        weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        self.normalisation = None


class Encoder(nn.Module):
    """Turns sequences of patches into one vector each. The RNN always runs in float32."""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        channels = [3, *(width for width, *_ in CONVOLUTIONS)]
        self.cnn = nn.ModuleList(Layer(channels[i], *shape) for i, shape in enumerate(CONVOLUTIONS))
        self.dropout = nn.Dropout(dropout)
        self.rnn = nn.LSTM(channels[-1], RNN_WIDTH, batch_first=True)

    def forward(self, sequences: Tensor, orientation: int = 0) -> tuple[Tensor, Tensor]:
        """The RNN's output, averaged over its steps, and each sequence's texture.

        The texture is the mean response of the first layer. Later layers keep only what tells the
        classes apart, so they show less of how strange a tissue is.
        """
        first, *others = self.cnn
        maps = first(sequences.flatten(0, 1), orientation)
        texture = maps.detach()[..., ::TEXTURE_STEP, ::TEXTURE_STEP].float().mean((2, 3))
        for layer in others:
            maps = layer(maps, orientation)
        by_sequence = sequences.shape[:2]
        steps, _ = self.rnn(self.dropout(maps.float().mean((2, 3)).unflatten(0, by_sequence)))
        return steps.mean(1), texture.unflatten(0, by_sequence).mean(1)

    def frozen(self, dtype: torch.dtype) -> "Encoder":
        """A faster copy that can only predict."""
        copy = deepcopy(self).eval()
        for layer in copy.cnn:
            cast(Layer, layer).freeze(dtype)
        return copy.requires_grad_(False)


class Dense(nn.Module):
    """The two dense layers, in several variants that are fitted side by side.

    Variants start equal and drop the same units, so they differ only by the features they see.
    """

    def __init__(self, features: int, variants: int = 1, dropout: float = 0.0) -> None:
        super().__init__()

        def parameter(rows: int, columns: int, bound: float) -> nn.Parameter:
            values = torch.empty(rows, columns).uniform_(-bound, bound)
            return nn.Parameter(values.repeat(variants, 1, 1))

        self.dropout = nn.Dropout(dropout)
        self.from_rnn = parameter(RNN_WIDTH, DENSE_WIDTH, RNN_WIDTH**-0.5)
        self.from_features = parameter(features, DENSE_WIDTH, features**-0.5)
        self.hidden_bias = parameter(1, DENSE_WIDTH, 0)
        self.to_classes = parameter(DENSE_WIDTH, 2, 0)
        self.class_bias = parameter(1, 2, 0)

    def forward(self, outputs: Tensor, features: Tensor) -> Tensor:
        """Logits (variants, n, 2) from RNN outputs (n, width) and features (variants, n, 7)."""
        hidden: Tensor = self.dropout(outputs) @ self.from_rnn + features @ self.from_features
        return (hidden + self.hidden_bias).relu() @ self.to_classes + self.class_bias


def recurrence_probability(logits: Tensor) -> Tensor:
    return logits.softmax(-1)[..., 1]


def weighted_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy, one value a variant. The weights average 1 over all the sequences."""
    losses = functional.cross_entropy(
        logits.transpose(1, 2), labels.expand(len(logits), -1), reduction="none"
    )
    return (losses * weights).mean(1)
