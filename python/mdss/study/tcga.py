"""TCGA slide barcodes, such as TCGA-3N-A9WB-01Z-00-DX1."""

import re

BARCODE = re.compile(
    r"(?P<patient>TCGA-\w\w-\w{4})-(?P<sample>\d\d)\w?-\w\w-(?P<section>[A-Z]{2})", re.IGNORECASE
)
PRIMARY_TUMOR = "01"
DIAGNOSTIC = "DX"  # formalin-fixed; TS, MS and BS are frozen sections
SAMPLE_TYPES = {"06": "a metastasis", "07": "a metastasis", "11": "normal tissue"}


def barcode_patient(slide: str) -> str | None:
    barcode = BARCODE.match(slide)
    return barcode["patient"] if barcode else None


def why_unsuitable(slide: str) -> str | None:
    """Why a slide is not a diagnostic slide of a primary tumor, if it is not."""
    barcode = BARCODE.match(slide)
    if not barcode:
        return "its name is not a TCGA slide barcode"
    sample, section = barcode["sample"], barcode["section"].upper()
    if sample != PRIMARY_TUMOR:
        kind = SAMPLE_TYPES.get(sample, "another kind of sample")
        return f"{kind} (sample type {sample}), not the primary tumor"
    if section != DIAGNOSTIC:
        return f"a frozen section ({section}), not a diagnostic slide"
    return None
