"""Cell class names, and the proposed tumor region."""

from mdss.settings.base import Section, setting


class ClassSettings(Section):
    """These names add to the usual ones that mdss knows, and win over them."""

    tumor: tuple[str, ...] = setting((), "mdss", "Further class names that mean tumor cells")
    immune: tuple[str, ...] = setting((), "mdss", "Further class names that mean immune cells")
    other: tuple[str, ...] = setting((), "mdss", "Further class names that mean any other cell")


class TumorRegionSettings(Section):
    min_cells_per_mm2: float = setting(
        300.0, "mdss", "Least density of tumor cells in the proposed region", ge=50, le=2000
    )
    min_thickness_um: float = setting(
        350.0, "mdss", "Thinner bands of tumor cells are epidermis or appendages", ge=0, le=2000
    )
    epidermis_depth_um: float = setting(
        150.0, "mdss", "How much of the surface is left out under epidermis", ge=0, le=1000
    )
    margin_um: float = setting(
        30.0, "mdss", "Stroma around the tumor cells that the region takes in", ge=0, le=1000
    )
