import sys

import pytest

from mdss.errors import MdssError
from mdss.qupath import finding
from mdss.qupath.doctor import diagnose
from mdss.qupath.finding import find_qupath
from mdss.settings.qupath import QuPathSettings
from tests.support.qupath import install_fake


@pytest.fixture(autouse=True)
def usual(tmp_path, monkeypatch):
    """The one usual place of a machine that has no QuPath yet."""
    monkeypatch.delenv("MDSS_QUPATH", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "on path"))
    monkeypatch.setattr(finding, "USUAL_PLACES", {sys.platform: (str(tmp_path / "apps"),)})
    return tmp_path / "apps"


@pytest.mark.parametrize(
    ("home", "jars", "launcher"),
    [
        ("QuPath", "lib/app", "bin/QuPath"),
        ("QuPath-v0.6.0-Linux/QuPath", "lib/app", "bin/QuPath"),
        ("QuPath-0.6.0-arm64.app", "Contents/app", "Contents/MacOS/QuPath-0.6.0-arm64"),
        ("QuPath-0.6.0", "app", "QuPath-0.6.0 (console).exe"),
    ],
)
def test_each_systems_layout_is_found_by_itself_and_by_name(usual, home, jars, launcher):
    home = install_fake(usual / home, "0.6.0", jars, launcher)
    (home / "QuPath-0.6.0.exe").touch()  # has no console, so would give no log
    for path in (None, home, home / launcher):
        found = find_qupath(QuPathSettings(path=path))
        assert (found.home, found.launcher, found.version) == (home, home / launcher, "0.6.0")


def test_the_setting_wins_then_the_variable_then_path_then_the_newest(usual, tmp_path, monkeypatch):
    for version in ("0.5.1", "0.10.0-rc1", "0.7.0"):
        install_fake(usual / f"qupath-{version}", version)
    assert find_qupath(QuPathSettings()).version == "0.10.0-rc1"
    (tmp_path / "on path").mkdir()
    (tmp_path / "on path/qupath").symlink_to(usual / "qupath-0.5.1/bin/QuPath")
    assert find_qupath(QuPathSettings()).version == "0.5.1"
    monkeypatch.setenv("MDSS_QUPATH", str(install_fake(tmp_path / "named", "0.6.0")))
    assert find_qupath(QuPathSettings()).version == "0.6.0"
    assert find_qupath(QuPathSettings(path=usual / "qupath-0.7.0")).version == "0.7.0"


def test_a_wrong_path_is_an_error_not_a_change_of_engine(usual):
    install_fake(usual / "QuPath")
    with pytest.raises(MdssError, match="mistyped: no QuPath is installed there"):
        find_qupath(QuPathSettings(path=usual / "QuPath/mistyped"))


def test_an_old_qupath_is_passed_over_and_the_doctor_says_so(usual):
    old = install_fake(usual / "QuPath-0.4.4", "0.4.4")
    assert find_qupath(QuPathSettings()) is None
    report = "\n".join(diagnose(QuPathSettings()))
    assert "not found" in report and "0.4.4" in report and "qupath.github.io" in report
    assert "too old" in diagnose(QuPathSettings(path=old))[0]


def test_the_doctor_names_what_was_found_and_what_is_wrong_with_it(usual):
    home = install_fake(usual / "QuPath")
    assert diagnose(QuPathSettings()) == [f"QuPath: 0.7.0 in {home}"]
    (home / "bin/QuPath").chmod(0o644)
    assert "chmod" in diagnose(QuPathSettings())[1]
