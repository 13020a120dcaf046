import pytest

from mdss.errors import MdssError
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.study.clinical import match_slides, read_clinical


@pytest.fixture
def match(tmp_path):
    def run(text, slides, **settings):
        path, columns = tmp_path / "clinical.csv", ClinicalSettings(**settings)
        path.write_text(text, encoding="utf-8")
        matching = match_slides(read_clinical(path, columns, EvaluationSettings()), slides, columns)
        return matching.slides, {one.name: one.reason for one in matching.exclusions}

    return run


@pytest.mark.parametrize(
    ("ids", "slide", "patient"),
    [
        ("007 7", "007", "007"),
        ("007", "7", None),
        ("1.1 1.10", "1.10", "1.10"),
        ("1 1.1", "1.10", None),
        ("P1", "p 1", "P1"),
        ("P1", "P1_a", "P1"),
        ("P1", "P1 (2)", "P1"),
        ("P1", "P1.x", "P1"),
        ("P1", "P10", None),
        ("P1 P10", "P10_a", "P10"),
        ("P1 P12", "P1 2", "P1"),
        ("S12 S12-345", "S12-345_HE", "S12-345"),
        ("MEL-01", "mel_01_region2", "MEL-01"),
        ("Zoë", "ZOE\N{COMBINING DIAERESIS}", "Zoë"),
    ],
)
def test_by_name(match, ids, slide, patient):
    slides, reasons = match("id\n" + ids.replace(" ", "\n"), [slide])
    assert slides == ({patient: [slide]} if patient else {})
    assert set(reasons) == {*ids.split(), slide} - ({patient, slide} if patient else set())


def test_lost_zeros_are_pointed_out(match):
    assert "'7' has other leading zeros" in match("id\n7\n", ["007"])[1]["007"]


def test_slide_column(match):
    text = 'id,slide\nA,"C:\\scans\\one.svs; Two.ome.tif"\nB,"a,b.svs"\nB,"x.scn, gone"\nC,\n'
    files = {name: name for name in ("one", "two", "a,b", "C_1", "A_extra")}
    slides, reasons = match(text, files | {"x_region1": "x", "x_region2": "x"})
    assert slides == {"A": ["one", "two"], "B": ["a,b", "x_region1", "x_region2"], "C": ["C_1"]}
    assert set(reasons) == {"gone", "A_extra"}


def test_one_slide_for_two_patients_is_refused(match):
    with pytest.raises(MdssError, match="listed for 'A', 'B'"):
        match("id,slide\nA,one.svs\nB,one\n", ["one"])


def test_pattern(match):
    slides, reasons = match("id\n17\n", ["HE_case17_2019", "17"], slide_pattern=r"case(\d+)")
    assert slides == {"17": ["HE_case17_2019"]}
    assert "slide_pattern" in reasons["17"]


def test_an_id_of_two_sites_is_not_guessed(match):
    slides, reasons = match("id,site\n1,Yale\n1,GHS\n", ["1"])
    assert not slides
    assert "slide column" in reasons["1"]


def test_slide_of_an_ineligible_patient_goes_to_nobody_else(match):
    slides, reasons = match(
        "id,stage\nP1,II\nP1-2,IV\n", ["P1", "P1-2"], eligible={"stage": ["II"]}
    )
    assert slides == {"P1": ["P1"]}
    assert reasons == {"P1-2": "its patient is not eligible: stage is IV"}


def test_without_a_table_each_file_is_a_patient():
    files = {"a_region1": "a", "a_region2": "a", "a_2": "a_2"}
    slides = match_slides(None, files, ClinicalSettings()).slides
    assert slides == {"a": ["a_region1", "a_region2"], "a_2": ["a_2"]}
