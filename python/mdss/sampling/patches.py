"""Which patches are allowed, and the seeded draw of a tile's sequences."""

from dataclasses import dataclass

import numpy as np
import shapely

from mdss.arrays import Floats, Ints
from mdss.files import digest
from mdss.sampling.counting import Content
from mdss.sampling.grid import Grid
from mdss.settings.sampling import STEPS_PER_PATCH

HALF_PATCH = STEPS_PER_PATCH // 2
# Enough for most tiles to fill all their sequences from one batch.
FIRST_DRAWS = 256


@dataclass(frozen=True)
class PatchRules:
    grid: Grid
    content: Content
    region: shapely.Geometry
    avoid: shapely.Geometry | None

    def allowed(self, centres: Ints) -> Ints:
        """Those of the centres (x, y in steps) whose patches pass every rule, in their order."""
        grid, limits = self.grid, self.grid.settings
        ends = (centres + HALF_PATCH) * grid.step_px
        inside = (centres >= HALF_PATCH) & (ends <= (grid.width, grid.height))
        centres = centres[inside.all(axis=1)]

        corners = centres - HALF_PATCH
        white = self.content.white_pixels.count(corners, STEPS_PER_PATCH)
        nuclei = self.content.tumor_or_immune.count(corners, STEPS_PER_PATCH)
        other = self.content.other.count(corners, STEPS_PER_PATCH)
        centres = centres[
            (white / limits.patch_pixels**2 <= limits.patch_max_white)
            & (other / np.maximum(other + nuclei, 1) <= limits.patch_max_other)
            & (nuclei >= limits.patch_min_nuclei)
        ]

        centres = centres[shapely.contains_xy(self.region, *(centres * grid.step_px).T)]
        if self.avoid:
            bounds = np.hstack([centres - HALF_PATCH, centres + HALF_PATCH]) * grid.step_px
            centres = centres[~shapely.intersects(self.avoid, shapely.box(*bounds.T))]
        return np.asarray(centres)


def draw_sequences(rules: PatchRules, middle: Floats, name: str, row: int, col: int) -> Ints:
    """Patch centres around a tile's middle, all in steps: (sequences, patches, 2)."""
    settings = rules.grid.settings
    random = np.random.default_rng(int(digest(settings.seed, name, row, col), 16))
    length = settings.sequence_length
    wanted = settings.sequences_per_tile * length
    found = np.empty((0, 2), np.int64)
    drawn = 0
    while len(found) < wanted and drawn < settings.max_draws:
        count = min(max(FIRST_DRAWS, 2 * drawn), settings.max_draws - drawn)
        points = random.normal(middle, settings.sigma_patches * STEPS_PER_PATCH, (count, 2))
        found = np.concatenate([found, rules.allowed(np.rint(points).astype(np.int64))])
        drawn += count
    return found[: min(wanted, len(found) // length * length)].reshape(-1, length, 2)
