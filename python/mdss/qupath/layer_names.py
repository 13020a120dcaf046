"""The files of a slide's overlay folder, and the classes of the objects in them."""

ABOUT = "layers.json"
TISSUE_LAYER = "tissue.geojson"
TUMOR_REGION_LAYER = "tumor_region.geojson"
TILES_LAYER = "tiles.geojson"
PATCHES_LAYER = "patches.geojson"
CELLS_LAYER = "cells.geojson.gz"
LAYER_FILES = (TISSUE_LAYER, TUMOR_REGION_LAYER, TILES_LAYER, PATCHES_LAYER, CELLS_LAYER)

TISSUE = "Tissue"
ARTEFACT = "Artefact"
KEPT_TILE = "Kept tile"
DROPPED_TILE = "Dropped tile"
PATCH = "Patch"
LAYER_COLORS = {
    TISSUE: (0, 130, 130),
    ARTEFACT: (230, 120, 0),
    KEPT_TILE: (0, 140, 70),
    DROPPED_TILE: (130, 130, 130),
    PATCH: (0, 110, 220),
}

TISSUE_PICTURE = "tissue.png"
TUMOR_REGION_PICTURE = "tumor_region.png"
TILES_PICTURE = "tiles.png"
PATCHES_PICTURE = "patches.png"
CELLS_PICTURE = "cells.png"
RISK_PICTURE = "risk.png"
PICTURES = (
    TISSUE_PICTURE,
    TUMOR_REGION_PICTURE,
    TILES_PICTURE,
    PATCHES_PICTURE,
    CELLS_PICTURE,
    RISK_PICTURE,
)
