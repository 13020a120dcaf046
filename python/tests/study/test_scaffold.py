import re
import tomllib

import pytest

import mdss
from mdss.settings.study import ProjectSettings, Settings
from mdss.study.scaffold import commented_toml
from tests.support.studies import write_project


def test_a_new_project_finds_its_slides_and_table(tmp_path, monkeypatch):
    source = write_project(tmp_path / 'my "data" é 😀', ["p1", "p2"])
    monkeypatch.chdir(tmp_path)
    mdss.init("mine", slides=source / "slides", table=source / "clinical.csv")
    findings = mdss.check()
    assert findings.problems == findings.notes == []
    assert findings.cohorts[0].matching.slides == {"p1": ["p1"], "p2": ["p2"]}
    with pytest.raises(mdss.MdssError, match="exists already"):
        mdss.init("mine")


@pytest.mark.parametrize("model", [ProjectSettings, Settings])
def test_the_commented_values_are_the_defaults(model):
    text = re.sub(r"(?m)^# ([a-z_0-9]+ = (?!\.\.\.))", r"\1", commented_toml(model, {}))
    assert len(tomllib.loads(text)) > 3
    assert model.model_validate(tomllib.loads(text)) == model()
