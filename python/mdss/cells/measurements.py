"""The names of QuPath's cell measurements, in its order."""

SHAPE = ("Area", "Perimeter", "Circularity", "Max caliper", "Min caliper", "Eccentricity")
STAINS = ("Hematoxylin", "Eosin")
NUCLEUS_STATISTICS = ("mean", "sum", "std dev", "max", "min", "range")
CELL_STATISTICS = ("mean", "std dev", "max", "min")

NUCLEUS_AREA = "Nucleus: Area"
CELL_AREA = "Cell: Area"

NUCLEUS_MEASUREMENTS = (
    *(f"Nucleus: {name}" for name in SHAPE),
    *(f"Nucleus: {stain} OD {name}" for stain in STAINS for name in NUCLEUS_STATISTICS),
)
MEASUREMENTS = (
    *NUCLEUS_MEASUREMENTS,
    *(f"Cell: {name}" for name in SHAPE),
    *(
        f"{part}: {stain} OD {name}"
        for part in ("Cell", "Cytoplasm")
        for stain in STAINS
        for name in CELL_STATISTICS
    ),
    "Nucleus/Cell area ratio",
)

# QuPath 0.1.2, current when the paper was written, made exactly these 33.
PAPER_MEASUREMENTS = tuple(
    name
    for name in MEASUREMENTS
    if not name.startswith(("Cell: Hematoxylin", "Cytoplasm: Hematoxylin"))
)
