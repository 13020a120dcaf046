"""A small convolutional network over the tissue, read out at each nucleus."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mdss.allocator import reuse_freed_memory
from mdss.arrays import Floats, Ints, Rgb
from mdss.cells.classes import CLASS_NAMES
from mdss.cells.classifiers.classifier import FORMAT, Classifier, Origin
from mdss.cells.table import Cells
from mdss.errors import MdssError
from mdss.files import require_format
from mdss.model.device import best_device, fast_dtype
from mdss.slides.slide import Slide

MPP = 0.5
STRIDES = (4, 8, 16)  # of the three stages, in pixels
WIDTHS = (32, 64, 64)
HIDDEN = 96
# A cell's class depends on no pixel further away, so it is the same in any window.
REACH_PX = 96
BLOCK_PX = 1152  # a little over half of a detection tile
METADATA_KEY = "mdss_cell_network"
# Optical density of each 8-bit value. The darkest few are all noise, so they are cut off.
MAX_DENSITY = 1.5
DENSITY = np.minimum(np.log10(255 / np.maximum(np.arange(256), 1)), MAX_DENSITY).astype(np.float32)


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, gap: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, padding=gap, dilation=gap, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class CellNetwork(nn.Module):
    """Its stages see the nucleus, the cell and the neighbourhood. The head weighs all three."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.stages = nn.ModuleList(
            [
                nn.Sequential(_layer(3, 16, 4, 2), _layer(16, fine, stride=2), _layer(fine, fine)),
                nn.Sequential(_layer(fine, middle, stride=2), _layer(middle, middle)),
                nn.Sequential(
                    _layer(middle, coarse, stride=2),
                    _layer(coarse, coarse),
                    _layer(coarse, coarse, gap=2),
                ),
            ]
        )
        self.head = nn.Sequential(
            nn.Linear(sum(WIDTHS), HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, len(CLASS_NAMES))
        )

    def forward(self, densities: Tensor, image: Tensor, positions: Tensor) -> Tensor:
        """Logits of the cells at `positions` (x, y) of `densities[image]` (height, width, RGB)."""
        maps, readings = densities.permute(0, 3, 1, 2), []  # which makes it channels-last
        dtype = fast_dtype()
        for stage, stride in zip(self.stages, STRIDES, strict=True):
            with torch.autocast(maps.device.type, dtype, enabled=dtype != torch.float32):
                maps = stage(maps)
            # The first layer centres every stage's first output on the point (1, 1).
            readings.append(_read_at(maps, image, (positions - 1) / stride))
        logits: Tensor = self.head(torch.cat(readings, dim=1))
        return logits


def _read_at(maps: Tensor, image: Tensor, positions: Tensor) -> Tensor:
    """Bilinear interpolation that touches only the four values around each cell."""
    _, channels, height, width = maps.shape
    corners = positions.floor()[:, None] + positions.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
    weights = (1 - (positions[:, None] - corners).abs()).prod(dim=2, keepdim=True)
    x, y = corners.long().unbind(dim=2)
    index = (image[:, None] * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)
    values = maps.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, index.flatten())
    return (values.view(-1, 4, channels) * weights).sum(dim=1)


def new_network() -> CellNetwork:
    reuse_freed_memory()
    network = CellNetwork().to(best_device())
    for weights in network.parameters():
        if weights.ndim == 4:
            weights.data = weights.data.contiguous(memory_format=torch.channels_last)
    return network


def run_network(network: CellNetwork, densities: Floats, image: Ints, positions: Floats) -> Tensor:
    arrays = (densities, image, positions.astype(np.float32))
    logits: Tensor = network(*(torch.from_numpy(array).to(best_device()) for array in arrays))
    return logits


def window_logits(network: CellNetwork, rgb: Rgb, positions: Floats) -> Tensor:
    image = np.zeros(len(positions), np.int64)
    with torch.inference_mode():
        return run_network(network, DENSITY.take(rgb)[None], image, positions)


@dataclass(frozen=True)
class Window:
    """Some of a slide's cells, and the box of pixels that they need, at the network's scale."""

    members: Ints
    corner: Ints  # x, y
    size: Ints  # width, height
    positions: Floats  # of the members, from the corner

    def read(self, slide: Slide) -> Rgb:
        (x, y), (width, height) = (self.corner * MPP / slide.mpp).tolist(), self.size.tolist()
        return slide.read(x, y, width, height, MPP)


def windows(cells: Cells, mpp: float, block_px: int) -> Iterator[Window]:
    """Corners lie on one grid for the whole slide, so how cells are batched changes nothing."""
    positions = np.column_stack([cells.x, cells.y]) * mpp / MPP
    extent = np.ptp(positions, axis=0) + 1
    # Blocks of equal size, as a narrow last one would be nearly all margin.
    blocks = (positions - positions.min(axis=0)) // (extent / np.ceil(extent / block_px))
    keys = blocks[:, 1] * (blocks[:, 0].max() + 1) + blocks[:, 0]
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        own, step = positions[members], STRIDES[-1]
        corner = np.floor((own.min(axis=0) - REACH_PX) / step).astype(int) * step
        end = np.ceil((own.max(axis=0) + REACH_PX) / step).astype(int) * step
        yield Window(members, corner, end - corner, own - corner)


@dataclass(frozen=True)
class NetworkClassifier(Classifier):
    kind = "network"
    network: CellNetwork

    def classify(self, cells: Cells, slide: Slide) -> Ints:
        codes = np.empty(len(cells), np.int8)
        for window in windows(cells, slide.mpp, BLOCK_PX) if len(cells) else ():
            logits = window_logits(self.network, window.read(slide), window.positions)
            codes[window.members] = logits.argmax(dim=1).cpu().numpy()
        return codes


def export_network(network: CellNetwork, origin: Origin) -> bytes:
    tensors = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    return safetensors.torch.save(tensors, {METADATA_KEY: msgspec.json.encode(origin).decode()})


def parse_network(content: bytes, path: Path) -> NetworkClassifier:
    try:
        tensors = safetensors.torch.load(content)
        # safetensors gives the metadata of a file only, not of bytes.
        (length,) = struct.unpack_from("<Q", content)
        metadata = msgspec.json.decode(content[8 : 8 + length]).get("__metadata__") or {}
        if METADATA_KEY not in metadata:
            raise MdssError(f"{path}: not a cell classifier; `mdss train-classifier` makes one")
        origin = msgspec.json.decode(metadata[METADATA_KEY], type=Origin)
        require_format(path, origin.format, FORMAT)
        network = new_network()
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, msgspec.DecodeError, RuntimeError) as error:
        raise MdssError(f"{path}: a damaged network ({str(error).splitlines()[0]})") from None
    return NetworkClassifier(path, origin.tissue, _fused(network))


def _fused(network: CellNetwork) -> CellNetwork:
    """For classifying only: each batch norm is folded into its convolution."""
    for stage in network.eval().stages:
        for layer in stage.children():
            assert isinstance(layer, nn.Sequential)
            convolution, norm, _ = layer
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            layer[0], layer[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network
