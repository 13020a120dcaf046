"""Tiles, patches, sequences and regional features. The paper's pixels are 0.25 um."""

from mdss.settings.base import Section, setting

# Patches lie on a lattice of a tenth of their width, on which summed-area tables are exact.
STEPS_PER_PATCH = 10


class SamplingSettings(Section):
    patch_um: float = setting(125.0, "paper", "Width of a patch", ge=50, le=1000)
    patch_pixels: int = setting(
        100,
        "paper",
        "Width at which the network sees a patch",
        ge=40,
        le=500,
        multiple_of=STEPS_PER_PATCH,
    )
    tile_patches: int = setting(5, "paper", "Width of a tile, in patches", ge=1, le=20)
    white_level: float = setting(
        217.0, "paper", "A pixel whose mean of R, G and B is above this is white", gt=0, le=255
    )
    tile_max_white: float = setting(0.65, "paper", "Most white in a tile", ge=0, le=1)
    tile_max_other: float = setting(
        0.8, "paper", "Largest share of a tile's cells that are other", ge=0, le=1
    )
    sigma_patches: float = setting(
        3.0, "paper", "Spread of patch centres around a tile's centre, in patches", gt=0, le=100
    )
    patch_max_white: float = setting(0.5, "mdss", "Most white in a patch", ge=0, le=1)
    patch_max_other: float = setting(
        0.7, "mdss", "Largest share of a patch's cells that are other", ge=0, le=1
    )
    patch_min_nuclei: int = setting(10, "mdss", "Fewest tumor and immune nuclei in a patch", ge=0)
    sequence_length: int = setting(20, "paper", "Patches in a sequence", ge=1, le=200)
    sequences_per_tile: int = setting(6, "paper", "Most sequences from a tile", ge=1, le=100)
    max_draws: int = setting(10_000, "paper", "Most centres drawn for a tile", ge=1, le=1_000_000)
    seed: int = setting(0, "mdss", "Seeds the draws, with the slide's name and the tile", ge=0)


class FeatureSettings(Section):
    cluster_radius_um: float = setting(
        10.0, "paper", "Delaunay neighbours of one class join when nearer than this", gt=0, le=100
    )
    min_cluster_size: int = setting(5, "mdss", "Fewest cells that count as a cluster", ge=1)
