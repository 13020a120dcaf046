"""Safetensors files with a JSON card, for models and checkpoints. Reading a card needs no torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors import SafetensorError, safe_open

from mdss.errors import MdssError
from mdss.files import replacing, require_format

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 1
Tensors = dict[str, "Tensor"]


def write_tensors(path: Path, groups: dict[str, Tensors], card: dict[str, Any]) -> None:
    from safetensors.torch import save

    tensors = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    text = msgspec.json.encode({"format": FORMAT, **card}).decode()
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, {"mdss": text}))


def read_tensors(path: Path) -> dict[str, Tensors]:
    from safetensors.torch import load

    groups: dict[str, Tensors] = {}
    for key, tensor in load(path.read_bytes()).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups


def read_metadata(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("mdss", "{}")
        card = msgspec.json.decode(text, type=dict[str, Any])
    except (OSError, SafetensorError, msgspec.DecodeError) as error:
        raise MdssError(f"{path}: cannot be read as an mdss model ({error})") from error
    require_format(path, card.pop("format", None), FORMAT)
    return card
