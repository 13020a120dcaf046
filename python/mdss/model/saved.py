"""The recurrence model: an ensemble of the folds' networks, stored as one safetensors file."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from mdss.errors import MdssError
from mdss.model.card import Card, read_card
from mdss.model.device import best_device, fast_dtype
from mdss.model.member import Member
from mdss.model.network import Encoder
from mdss.model.tensor_files import read_tensors, write_tensors


@dataclass(frozen=True)
class Model:
    card: Card
    members: list[Member]
    cell_classifier: bytes = b""  # the file that classified the training patients' cells

    @cached_property
    def encoders(self) -> dict[torch.dtype, list[Encoder]]:
        """The members' encoders, ready to predict in the fast and in the exact precision."""
        return {
            dtype: [member.encoder.frozen(dtype) for member in self.members]
            for dtype in {fast_dtype(), torch.float32}
        }

    def completed(
        self, *, cutoff: float, provenance: dict[str, Any], cell_classifier: bytes
    ) -> "Model":
        """This model with what only the study knows."""
        card = self.card.model_copy(update={"cutoff": float(cutoff), "provenance": provenance})
        return replace(self, card=card, cell_classifier=cell_classifier)

    def save(self, path: Path) -> None:
        groups = {f"fold{i}": member.state_dict() for i, member in enumerate(self.members)}
        if self.cell_classifier:
            stored = torch.frombuffer(bytearray(self.cell_classifier), dtype=torch.uint8)
            groups["cells"] = {"classifier": stored}
        write_tensors(path, groups, self.card.model_dump(mode="json"))


def load_model(path: Path) -> Model:
    card, groups = read_card(path), read_tensors(path)
    members = []
    for number in range(card.folds):
        member = Member(card.training.regional_features)
        try:
            member.load_state_dict(groups[f"fold{number}"])
        except (KeyError, RuntimeError) as error:
            raise MdssError(f"{path}: its weights do not fit the network; train again") from error
        members.append(member.to(best_device()))
    classifier = groups["cells"]["classifier"].numpy().tobytes() if "cells" in groups else b""
    return Model(card, members, classifier)
