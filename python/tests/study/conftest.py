import shutil

import pytest

import mdss
from tests.support.studies import write_project, write_study


@pytest.fixture(scope="session")
def sampled_original(tmp_path_factory):
    root = tmp_path_factory.mktemp("sampled") / "projects"
    write_study(root)
    mdss.sample(project=write_project(root / "one", ["p1"]))
    return root


@pytest.fixture
def sampled(sampled_original, tmp_path):
    """A project of one slide, `p1`, that has its sequences."""
    return shutil.copytree(sampled_original, tmp_path / "projects") / "one"


@pytest.fixture(scope="session")
def fresh_original(tmp_path_factory):
    root = tmp_path_factory.mktemp("fresh") / "projects"
    write_study(root, 'train = "first"\ntest = "second"\n')
    write_project(root / "first", [f"trainee{n}" for n in range(8)])
    write_project(root / "second", ["<b>", "=1+1", "007", "1.10"], first_seed=100)
    return root


@pytest.fixture
def fresh(fresh_original, tmp_path):
    """A study of two cohorts on which nothing has run."""
    return shutil.copytree(fresh_original, tmp_path / "projects")


@pytest.fixture(scope="session")
def evaluated_original(fresh_original, tmp_path_factory):
    root = shutil.copytree(fresh_original, tmp_path_factory.mktemp("evaluated") / "projects")
    mdss.evaluate(root / "study.toml")
    return root


@pytest.fixture
def evaluated(evaluated_original, tmp_path):
    return shutil.copytree(evaluated_original, tmp_path / "projects")
