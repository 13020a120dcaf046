import csv
import datetime
import io
import tomllib
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from mdss.errors import MdssError
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.study import table_file
from mdss.study.clinical import find_table, match_slides, read_clinical
from mdss.study.outcomes import Ending, Outcome

CLEAN = """patient,dmr,dmr_months,follow_up_months,melanoma_death,death,depth,ulceration
007,1,12.5,30.25,1,1,4.2,yes
1.10,0,,60,0,0,0.8,no
Zoë,0,,10.5,0,1,,yes
"""
DATED = "id,diagnosis date,dmr date,last contact\nA,{},{},{}\n"
TCGA_PROJECT = Path(__file__).parents[3] / "projects/tcga-skcm/project.toml"


def load(path, **settings):
    return read_clinical(path, ClinicalSettings(**settings), EvaluationSettings())


@pytest.fixture
def read(tmp_path):
    def read_text(text, **settings):
        path = tmp_path / "clinical.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, **settings)

    return read_text


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_clean_table(read):
    first, second, third = read(CLEAN).patients.values()
    assert [(p.id, p.label) for p in (first, second, third)] == [
        ("007", True),
        ("1.10", False),
        ("Zoë", None),
    ]
    assert first.survival == Outcome(30.25, Ending.EVENT)
    assert first.recurrence == Outcome(12.5, Ending.EVENT)
    assert third.survival == Outcome(10.5, Ending.OTHER_DEATH)
    assert first.covariates == {"depth": 4.2, "ulceration": "yes"}
    assert third.covariates["depth"] is None


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1,10", "1.10"),
        "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        "Melanoma study, 2019\nPatient\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN + "Total,1,12.5,100.75,1,2,5,\n",
        CLEAN + CLEAN,
        CLEAN.replace("patient", "Patient ID").replace("follow_up_months", "Follow-up (Months)"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",FALSE,").replace(",yes", ",1.0"),
        *(CLEAN.replace(",,", f",{gap},") for gap in ("NA", "#N/A", "[Not Available]", "Unknown")),
    ],
)
def test_other_spellings_give_the_same_patients(read, text):
    assert read(text).patients == read(CLEAN).patients


def test_workbook_keeps_the_zeros_that_it_shows(read, tmp_path):
    header = next(csv.reader(io.StringIO(CLEAN)))
    rows = [
        [7, True, 12.5, 30.25, 1, 1, 4.2, "yes"],
        [1.1, False, None, 60, 0, 0, "0,8", "no"],
        ["Zoë", 0, None, 10.5, 0, 1, "#N/A", "yes"],
    ]
    path = tmp_path / "clinical.xlsx"
    book = workbook(path, Notes=[["About this study"]], Data=[["Title"], [], header, *rows])
    book["Data"]["A4"].number_format, book["Data"]["A5"].number_format = "000", "0.00"
    book.save(path)
    assert load(path).patients == read(CLEAN).patients


def test_two_fitting_sheets_need_a_choice(tmp_path):
    path = tmp_path / "clinical.xlsx"
    workbook(path, Yale=[["id", "dmr"], ["A", 1]], Other=[["id", "dmr"], ["B", 1]])
    with pytest.raises(MdssError, match="'Yale', 'Other'"):
        load(path)
    assert list(load(path, sheet="other").patients) == ["B"]


@pytest.mark.parametrize(
    ("header", "cell", "settings"),
    [
        ("follow_up_days", "1461", {}),
        ("FollowUp (years)", "4", {}),
        ("follow up", "48 months", {"time_unit": "months"}),
        ("Kontakt", "1 461", {"follow_up": "KONTAKT", "time_unit": "days"}),
        ("follow_up_days", '"1,461"\nB,0,20.5', {}),
    ],
)
def test_time_units(read, header, cell, settings):
    patient = read(f"id,dmr,{header}\nA,0,{cell}\n", **settings).patients["A"]
    assert patient.history.follow_up_months == pytest.approx(48)


@pytest.mark.parametrize(
    ("dates", "settings"),
    [
        (("2010-03-04", "2011-01-02 00:00:00", "2014-03-25"), {}),
        (("04.03.2010", "2.1.2011", "25.03.2014"), {}),
        (("3/4/10", "1/2/11", "3/25/14"), {}),
        (("4 March 2010", "02-Jan-11", '"Mar 25th, 2014"'), {}),
        (("04/03/2010", "02/01/2011", "2014-03-25"), {"date_order": "day first"}),
    ],
)
def test_dates(read, dates, settings):
    history = read(DATED.format(*dates), **settings).patients["A"].history
    assert history.dmr
    assert history.dmr_months == pytest.approx(304 / 30.4375)
    assert history.follow_up_months == pytest.approx(1482 / 30.4375)


def test_date_of_death_ends_the_follow_up(tmp_path):
    path, day = tmp_path / "clinical.xlsx", datetime.date
    header = ["id", "Date of diagnosis", "Last contact", "Date of death", "Died of melanoma"]
    start, seen = day(2010, 1, 1), day(2011, 1, 1)
    workbook(
        path,
        Data=[header, ["A", start, seen, day(2014, 1, 1), "yes"], ["B", start, seen, None, "NA"]],
    )
    patients = load(path).patients
    assert patients["A"].survival == Outcome(pytest.approx(48), Ending.EVENT)
    assert patients["B"].survival == Outcome(pytest.approx(365 / 30.4375), Ending.CENSORED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DATED.format("04/03/2010", "", "02/01/2011"), "two ways; set `date_order`"),
        (DATED.format("10-03-25", "", "14-01-02"), "two ways"),
        (DATED.format("25/03/2010", "", "03/25/2011"), "has its month first"),
        (DATED.format("2010", "", "2011-03-25"), "not a whole date"),
        ("id,last contact\nA,2011-03-25\n", "`diagnosis_date`"),
        ("id,follow up\nA,30\n", "`time_unit`"),
        ("id,follow_up_months\nA,3650\n", "over a century"),
        ("id;follow_up_days\nA;1.461\n", "decimal or thousands"),
        ("id,depth\nA,>4\n", "row 2, column 'depth': '>4' is not a number"),
        ("id,depth\nA,-99\n", "is negative"),
        ("id,depth\nA,2,5\n", "row 2 has 3 cells"),
        ('id,depth\n"A,2\nB,3\n', "not valid CSV"),
        ("id,melanoma_death\nA,1\nB,2\nC,3\n", "`melanoma_death_values`"),
        ("id,dmr\nA,x\nB,\n", "empty_means_no"),
        ("id,melanoma_death,death\nA,1,0\n", "contradicts"),
        ("id,dmr\nP 1,1\np1,0\n", "rows 2 and 3, which differ in 'dmr'"),
        ("id,site\nA,Yale\nA,\n", "has no site"),
        ("id,dmr,dmr\nA,1,0\n", "2 columns are named"),
        ("id,case\nA,B\n", "could be `patient`"),
        ("id,Nodal relapse\nA,1\n", "`local_recurrence`"),
        ("name,dmr\nA,1\n", "no column of patient IDs"),
        ("", "no rows"),
        ("id\nZoë\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(MdssError, match=cause) as refusal:
        read(text)
    assert "clinical.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("name", "cause"), [("a.xlsx", "damaged"), ("a.xls", "save it as")])
def test_unreadable_workbooks(tmp_path, name, cause):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(MdssError, match=cause):
        load(tmp_path / name)


def test_row_limit(read):
    with pytest.raises(MdssError, match="over 100,000 rows"):
        read("id\n" + "A\n" * (table_file.MAX_ROWS + 1))


def test_stated_event_codes(read):
    text = "id,status,dmr,follow_up_months\nA,1,x,5\nB,2,,5\nC,3,,5\nD,NA,,5\n"
    codes = {"melanoma_death_values": [1], "death_values": [1, 3], "empty_means_no": ["dmr"]}
    patients = read(text, melanoma_death="status", death="status", **codes).patients.values()
    endings = [getattr(patient.survival, "ending", None) for patient in patients]
    assert endings == [Ending.EVENT, Ending.CENSORED, Ending.OTHER_DEATH, None]
    assert [patient.history.dmr for patient in patients] == [True, False, False, False]
    with pytest.raises(MdssError, match="never holds 'Distnat'"):
        read(text, dmr_values=["Distnat"])


def test_rows_that_cannot_be_used_are_accounted_for(read):
    table = read("id,dmr,melanoma_death,follow_up_months\nA,0,0,-3\n,0,0,50\n")
    assert table.patients["A"].label is None
    assert table.patients["A"].survival == "time is negative"
    assert [(one.name, one.reason) for one in table.exclusions] == [("row 3", "no patient ID")]
    assert "`dmr`" in read("id,relapse\nA,1\n").notes[0]


def test_covariates(read):
    text = "id,sex,stage,TILs,mitoses,ward,SLNB\n"
    text += "A,M,Stage IIB,Brisk,2,1,pos\nB,female,3a,brisk,NA,2,\n"
    settings = {"covariates": ["tils", "mitoses", "ward"], "categories": ["ward"]}
    first, second = read(text, described=["SLNB"], **settings).patients.values()
    assert list(first.covariates.values()) == ["male", "II", "Brisk", 2.0, "1"]
    assert list(second.covariates.values()) == ["female", "III", "Brisk", None, "2"]
    assert first.described == {"SLNB": "pos"}


def test_one_id_at_two_sites_is_two_patients(read):
    patients = read("id,site,dmr\n1,Yale,1\n1,GHS,0\n2,GHS,0\n").patients
    assert {name: one.id for name, one in patients.items()} == {
        "1 (Yale)": "1",
        "1 (GHS)": "1",
        "2": "2",
    }


def test_a_site_on_the_body_is_no_hospital(read):
    assert {one.site for one in read("id,Site\n1,Trunk\n2,ear\n").patients.values()} == {""}


def test_find_table(tmp_path):
    assert find_table(tmp_path, ClinicalSettings()) is None
    (tmp_path / "Clinical.XLSX").touch()
    assert find_table(tmp_path, ClinicalSettings()).name == "Clinical.XLSX"
    (tmp_path / "clinical.csv").touch()
    with pytest.raises(MdssError, match="name one as `table`"):
        find_table(tmp_path, ClinicalSettings())


def test_tcga_workbook_as_published(data):
    settings = tomllib.loads(TCGA_PROJECT.read_text())["clinical"]
    table = load(data / "survival" / settings["table"], **settings)
    with (data / "survival/tcga_cdr_skcm.csv").open() as file:
        rows = {row["bcr_patient_barcode"]: row for row in csv.DictReader(file)}
    other_stages = ("Stage 0", "Stage IV", "[Not Available]")
    left_out = {
        name for name, row in rows.items() if row["ajcc_pathologic_tumor_stage"] in other_stages
    }
    assert {one.name for one in table.exclusions} == left_out
    assert set(table.patients) == set(rows) - left_out
    for name, patient in table.patients.items():
        row = rows[name]
        bad = row["DSS"] == "1" or "Distant" in row["new_tumor_event_type"]
        assert (patient.label is True) == bad
        if row["DSS"] and row["DSS.time"]:
            assert patient.survival.months == pytest.approx(float(row["DSS.time"]) / 30.4375)
            assert (patient.survival.ending == Ending.EVENT) == (row["DSS"] == "1")
    assert Counter(patient.label for patient in table.patients.values())[False] == 93

    barcodes = ["01Z-00-DX1.0A1B", "01Z-00-DX2", "06Z-00-DX1", "01A-01-TS1"]
    slides = [f"TCGA-3N-A9WB-{end}" for end in barcodes] + [f"{min(left_out)}-01Z-00-DX1", "scan"]
    matching = match_slides(table, slides, ClinicalSettings(**settings))
    assert matching.slides == {"TCGA-3N-A9WB": slides[:2]}
    reasons = {one.name: one.reason for one in matching.exclusions}
    for slide, cause in zip(
        slides[2:], ("metastasis", "frozen", "not eligible", "not a TCGA"), strict=True
    ):
        assert cause in reasons[slide]
