"""What a model remembers of its study: enough to make sequences the same way, and no names."""

from collections.abc import Sequence
from typing import Any

import msgspec

from mdss.files import digest
from mdss.study.record import ClassifierNote, SlideRecord

# The tables of settings that decide what the network is shown.
INPUT_TABLES = ("tissue", "detection", "sampling", "features")


class Provenance(msgspec.Struct):
    key: str  # digest of all that training depended on
    settings: dict[str, Any]
    engine: str
    classifier: ClassifierNote | None
    synthetic: bool
    slides: list[str]  # a hash of each training slide's pixels, which differs from model to model

    def trained_on(self, record: SlideRecord) -> bool:
        return slide_hash(self.key, record) in self.slides


def slide_hash(key: str, record: SlideRecord) -> str:
    return digest(key, record.source.digest)


def evidence(records: Sequence[SlideRecord]) -> list[tuple[str, str]]:
    """Identifies the sequences that a patient's slides offer."""
    return [(record.name, record.stages["features"].key) for record in usable(records)]


def usable(records: Sequence[SlideRecord]) -> list[SlideRecord]:
    return [record for record in records if record.status == "ok" and "features" in record.stages]
