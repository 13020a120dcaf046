import json
import re
from pathlib import Path

import pytest

from mdss.settings.base import Section
from mdss.settings.study import ProjectSettings, Settings

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def setting_rows(model):
    defaults = model().model_dump(mode="json")
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from setting_rows(type(field.default))
        else:
            default = "unset" if defaults[name] is None else f"`{json.dumps(defaults[name])}`"
            source = field.json_schema_extra["source"]
            yield f"| `{name}` | {default} | {source} | {field.description} |"


def test_the_settings_page_lists_exactly_the_settings():
    lines = (REPOSITORY / "docs" / "settings.md").read_text(encoding="utf-8").splitlines()
    listed = [line for line in lines if line.startswith("| `")]
    assert listed == [*setting_rows(Settings), *setting_rows(ProjectSettings)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
