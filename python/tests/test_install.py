import subprocess
import sys
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def test_the_wheel_holds_all_that_runs(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    package = REPOSITORY / "python"
    sources = [p for p in package.glob("mdss/**/*.*") if "__pycache__" not in p.parts]
    scripts = list(REPOSITORY.glob("qupath_scripts/*.groovy"))
    assert scripts
    assert {p.relative_to(package).as_posix() for p in sources} <= names
    assert {f"mdss/qupath/groovy/{script.name}" for script in scripts} <= names

    # Without compiling, which would take most of a minute in a new place.
    code = "from mdss.qupath import scripts; print(scripts.SCRIPTS)"
    found = subprocess.check_output(
        [sys.executable, "-c", code], env={"PYTHONPATH": str(tmp_path / "site")}, text=True
    )
    assert Path(found.strip()) == tmp_path / "site" / "mdss" / "qupath" / "groovy"
