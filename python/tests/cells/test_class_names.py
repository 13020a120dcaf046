import pytest

from mdss.cells.class_names import class_code
from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

NAMES = {
    TUMOR: ["Tumor", "TUMOUR", " tumor cells ", "Tumor: Positive", "Tumor: 1+", "nuclei_tumor"],
    IMMUNE: ["Immune cells", "immune_cell", "Lymphocytes", "TILs", "nuclei_plasma_cell"],
    OTHER: ["Other", "Stroma", "Stroma: Negative", "nuclei_melanophage", "nuclei_apoptosis"],
    None: ["", "Positive", "Non-tumor", "Tumor region", "Region*", "Cell", "CD8: Tumor"],
}


@pytest.mark.parametrize(("code", "names"), NAMES.items())
def test_usual_names(code, names):
    assert [class_code(name, ClassSettings()) for name in names] == [code] * len(names)


def test_the_setting_adds_names_and_wins():
    classes = ClassSettings(tumor=["SOX10+"], immune=["Macrophage"], other=["Tumor: Necrotic"])
    names = ["sox10+", "Macrophages", "Tumor:necrotic", "Tumor: Viable", "Tumour"]
    assert [class_code(name, classes) for name in names] == [TUMOR, IMMUNE, OTHER, TUMOR, TUMOR]


def test_a_minus_sign_is_part_of_a_name():
    classes = ClassSettings(tumor=["SOX10"], other=["SOX10-"])
    assert [class_code(name, classes) for name in ("SOX10", "SOX10-")] == [TUMOR, OTHER]


def test_a_name_under_two_classes_is_refused():
    with pytest.raises(MdssError, match="'big' under two classes"):
        class_code("Tumor", ClassSettings(tumor=["Big"], other=["big"]))
