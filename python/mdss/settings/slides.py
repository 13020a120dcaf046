"""Finding the tissue, and judging its quality."""

from mdss.settings.base import Section, setting


class TissueSettings(Section):
    min_density: float = setting(
        0.025, "mdss", "Least optical density of tissue over the slide's glass", gt=0, le=1
    )
    min_area_um2: float = setting(5_000.0, "mdss", "Smaller specks are not tissue", ge=0)
    max_hole_um2: float = setting(
        40_000.0, "mdss", "Smaller gaps, such as fat cells and lumina, count as tissue", ge=0
    )


class QualitySettings(Section):
    enabled: bool = setting(True, "mdss", "Look for melanin, blur, folds, ink and other stains")
    max_melanin_share: float = setting(
        0.5, "mdss", "A slide with more of its tissue under melanin is excluded", ge=0, le=1
    )
    max_blur_share: float = setting(
        0.5, "mdss", "A slide with more of its tissue out of focus is excluded", ge=0, le=1
    )
    max_fold_share: float = setting(
        0.5, "mdss", "A slide with more of its tissue folded is excluded", ge=0, le=1
    )
    max_ink_share: float = setting(
        0.5, "mdss", "A slide with more of its tissue under pen or ink is excluded", ge=0, le=1
    )
    max_artefact_share: float = setting(
        0.6, "mdss", "The same limit for the four together", ge=0, le=1
    )
