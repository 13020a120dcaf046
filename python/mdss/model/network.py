"""The CNN-RNN: five convolutions a patch, an LSTM over the sequence, and two dense layers."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

# Channels, kernel size, stride and padding. A patch shrinks from 100 px to 25, 12, 10, 5 and 5,
# with no pixel left over at any edge.
CONVOLUTIONS = ((32, 4, 4, 0), (64, 3, 2, 0), (64, 3, 1, 0), (64, 2, 2, 0), (64, 3, 1, 1))
CNN_WIDTH = CONVOLUTIONS[-1][0]
RNN_WIDTH = 32
DENSE_WIDTH = 32
ORIENTATIONS = 8  # four quarter turns, each also mirrored


def turned(image: Tensor, orientation: int) -> Tensor:
    image = image.rot90(orientation % 4, (-2, -1))
    return image.flip(-1) if orientation >= 4 else image


class Encoder(nn.Module):
    """Turns sequences of patches into one vector each."""

    def __init__(self, dropout: float = 0.0) -> None:
        super().__init__()
        channels = 3
        self.cnn = nn.Sequential()
        for width, size, stride, padding in CONVOLUTIONS:
            self.cnn.append(nn.Conv2d(channels, width, size, stride, padding, bias=False))
            self.cnn.append(nn.BatchNorm2d(width))
            self.cnn.append(nn.ReLU(inplace=True))
            channels = width
        self.dropout = nn.Dropout(dropout)
        self.rnn = nn.LSTM(CNN_WIDTH, RNN_WIDTH, batch_first=True)

    def forward(self, sequences: Tensor, orientation: int = 0) -> tuple[Tensor, Tensor]:
        """The RNN's output and the CNN's, each averaged over the sequence.

        The CNN runs in the precision of its input, the RNN in float32. Turning the kernels gives
        the same result as turning every patch the other way, at almost no cost.
        """
        maps = sequences.flatten(0, 1)
        for layer in self.cnn:
            if isinstance(layer, nn.Conv2d):
                weight = turned(layer.weight, orientation) if orientation else layer.weight
                weight = weight.to(maps.dtype)
                maps = functional.conv2d(maps, weight, layer.bias, layer.stride, layer.padding)
            else:
                maps = layer(maps)
        patches = maps.float().mean((2, 3)).unflatten(0, sequences.shape[:2])
        steps, _ = self.rnn(self.dropout(patches))
        return steps.mean(1), patches.mean(1)

    def frozen(self, dtype: torch.dtype) -> "Encoder":
        """A copy for prediction, with each normalisation folded into its convolution."""
        copy = deepcopy(self).eval()
        layers = list(copy.cnn)
        copy.cnn = nn.Sequential()
        for convolution, normalisation, relu in zip(*[iter(layers)] * 3, strict=True):
            assert isinstance(convolution, nn.Conv2d) and isinstance(normalisation, nn.BatchNorm2d)
            folded = fuse_conv_bn_eval(convolution, normalisation).to(dtype)
            folded.weight.data = folded.weight.data.contiguous(memory_format=torch.channels_last)
            copy.cnn.append(folded).append(relu)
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
        hidden = self.dropout(outputs) @ self.from_rnn + features @ self.from_features
        return (hidden + self.hidden_bias).relu() @ self.to_classes + self.class_bias


def recurrence_probability(logits: Tensor) -> Tensor:
    return logits.softmax(-1)[..., 1]


def weighted_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy, one value a variant. The weights average 1 over all the sequences."""
    losses = functional.cross_entropy(
        logits.transpose(1, 2), labels.expand(len(logits), -1), reduction="none"
    )
    return (losses * weights).mean(1)
