from types import SimpleNamespace

import pytest

from mdss.model.training import train_model
from tests.support.trained import BRIEF, small_cohort


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A model of a cohort whose outcome shows in its lymphocytes."""
    folder = tmp_path_factory.mktemp("trained")
    patients, said = small_cohort(folder), []
    model, scores = train_model(patients, BRIEF, folder / "work", announce=said.append)
    return SimpleNamespace(
        folder=folder,
        work=folder / "work",
        patients=patients,
        model=model,
        scores=scores,
        said=said,
    )
