"""Which column of a clinical table holds what."""

import re
from collections.abc import Iterable

from mdss.errors import MdssError
from mdss.settings.clinical import ClinicalSettings
from mdss.study.table_file import Column, Table, header_words, listing, same_header
from mdss.study.table_times import UNIT_WORDS

TIME_WORDS = {"time", "date"}.union(*UNIT_WORDS.values())
FILLER_WORDS = {"to", "of", "at", "in", "from", "mm"}
YES_OR_NO_HINT = re.compile(r"\b(y/n|yes/no|0/1|1/0)\b", re.IGNORECASE)
LOCAL_RECURRENCE = re.compile(r"(?=.*(local|regional|nodal)).*(recur|relaps)", re.IGNORECASE)
BODY_SITE = re.compile(
    r"((left|right|upper|lower) )*(trunk|extremit(y|ies)|limbs?|head|neck|face|scalp|back|chest"
    r"|arm|leg|foot|acral)\b",
    re.IGNORECASE,
)

# Headers that are understood without a setting, less their time and filler words and spaces.
USUAL_HEADERS = {
    "patient": ("patient", "patientid", "id", "case", "caseid", "subject", "subjectid"),
    "site": ("site", "institution", "hospital", "centre", "center"),
    "slide": ("slide", "slides", "slidename", "slideid", "slidefile", "filename"),
    "dmr": ("dmr", "distantrecurrence", "distantmetastasis", "distantmetastaticrecurrence"),
    "local_recurrence": ("localrecurrence", "locoregionalrecurrence"),
    "follow_up": ("followup", "lastfollowup", "lastcontact"),
    "melanoma_death": ("melanomadeath", "deathmelanoma", "diedmelanoma", "dssevent"),
    "death": ("death", "dead", "died", "vitalstatus", "osevent"),
    "diagnosis_date": ("diagnosis",),
    "depth": ("depth", "breslow", "breslowdepth", "breslowthickness", "thickness"),
    "ulceration": ("ulceration", "ulcer", "ulcerated"),
    "age": ("age", "agediagnosis"),
    "sex": ("sex", "gender"),
    "stage": ("stage", "ajccstage"),
}
TIME_OF = {"dmr": "dmr_time", "local_recurrence": "local_recurrence_time", "death": "death_time"}
ROLES = (*USUAL_HEADERS, *TIME_OF.values())


def usual_role(header: str) -> str | None:
    """`DMR` is the event; `DMR (months)` and `Date of DMR` are its time."""
    words = header_words(YES_OR_NO_HINT.sub("", header))
    timed = not TIME_WORDS.isdisjoint(words)
    rest = "".join(word for word in words if word not in TIME_WORDS | FILLER_WORDS)
    role = next((role for role, usual in USUAL_HEADERS.items() if rest in usual), None)
    if role == "diagnosis_date" and "date" not in words:
        return None
    if role == "melanoma_death" and timed:
        return None
    return TIME_OF.get(role, role) if role and timed else role


def are_body_sites(cells: Iterable[str]) -> bool:
    """Site often means the body's. Taken for hospitals, it would make one patient pass for two."""
    return any(map(BODY_SITE.match, cells))


def is_known_header(header: str, settings: ClinicalSettings) -> bool:
    named = (getattr(settings, role) for role in ROLES)
    return bool(usual_role(header)) or any(name and same_header(header, name) for name in named)


def find_columns(table: Table, settings: ClinicalSettings) -> dict[str, Column]:
    """The column for each setting that names one or has a usual header. "" turns one off."""
    columns = {role: table.column(name) for role in ROLES if (name := getattr(settings, role))}
    taken = {column.name for column in columns.values()}
    for role in ROLES:
        if getattr(settings, role) is not None:
            continue
        found = [name for name in table.header if usual_role(name) == role and name not in taken]
        if len(set(found)) > 1:
            raise MdssError(
                f"{table.path}: any of the columns {listing(found)} could be `{role}`; "
                "name the right one under [clinical] in project.toml"
            )
        if found:
            columns[role] = table.column(found[0])
    if not settings.site and "site" in columns and are_body_sites(columns["site"].cells):
        del columns["site"]
    if "patient" not in columns:
        raise MdssError(
            f"{table.path}: no column of patient IDs among {listing(filter(None, table.header))}; "
            "name it as `patient` under [clinical] in project.toml"
        )
    _require_local_recurrence_named(table, columns, settings)
    return columns


def _require_local_recurrence_named(
    table: Table, columns: dict[str, Column], settings: ClinicalSettings
) -> None:
    """Any other column that is missed shows as missing results, but this one changes labels."""
    if settings.local_recurrence == "" or any(role.startswith("local") for role in columns):
        return
    taken = {column.name for column in columns.values()}
    for name in table.header:
        if name not in taken and LOCAL_RECURRENCE.match(name):
            raise MdssError(
                f"{table.path}: column {name!r} may hold local recurrences, which change labels; "
                'name it as `local_recurrence` under [clinical], or set that to ""'
            )
