import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# The suite runs as several processes, so each keeps to one thread of arithmetic.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def open_page():
    """Open an HTML file in headless Chromium. A script error or a network request fails."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("pageerror", faults.append)
        page.route("http*://**", lambda route: (faults.append(route.request.url), route.abort()))

        def show(path):
            page.goto(path.resolve().as_uri())
            return page

        yield show
    assert not faults
