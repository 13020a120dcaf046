"""How mdss knows its own objects again when they come back from QuPath: by their ids.

An id starts with "mdss" in hexadecimal, then the code of the class that mdss gave the object.
A cell whose class no longer has that code was relabelled by a person.
"""

from mdss.cells.classes import UNCLASSIFIED

ID_PREFIX = "6d647373-"


def id_start(code: int = UNCLASSIFIED) -> str:
    return f"{ID_PREFIX}{code & 0xFFFF:04x}-"


def id_before_serial(code: int = UNCLASSIFIED) -> str:
    """A UUID less its last eight digits, which tell the objects of a file apart."""
    return f"{id_start(code)}4000-8000-0000"
