"""The paper's three cell classes. A class's code indexes the tuples below."""

TUMOR, IMMUNE, OTHER = 0, 1, 2
UNCLASSIFIED = -1

CLASS_NAMES = ("Tumor", "Immune cells", "Other")
# QuPath's own colours for classes of these names.
CLASS_COLORS = ((200, 0, 0), (160, 90, 160), (255, 200, 0))
