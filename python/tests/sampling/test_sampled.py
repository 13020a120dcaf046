import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdss.errors import MdssError
from mdss.sampling.counting import SummedArea
from mdss.sampling.sampled import SAMPLING_FILES, SampledSlide
from tests.support.sampled import make_sampled


def test_many_slides_keep_no_files_or_pixels(tmp_path):
    make_sampled(tmp_path).patches([0])
    process = psutil.Process()
    files, memory = process.num_fds(), process.memory_info().rss
    slides = [SampledSlide(tmp_path) for _ in range(100)]
    for slide in slides:
        assert slide.patches([0, 23]).shape == (2, 20, 100, 100, 3)
    assert process.num_fds() <= files
    assert process.memory_info().rss - memory < 30e6  # lasting maps would hold 200 MB


@pytest.mark.parametrize("name", SAMPLING_FILES)
def test_a_truncated_file_is_named(tmp_path, name):
    make_sampled(tmp_path, tiles=(1, 1))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-50])
    with pytest.raises(MdssError, match=name):
        slide = SampledSlide(tmp_path)
        slide.patches([len(slide.features) - 1])


def test_a_newer_format_is_refused(tmp_path):
    slide, raster = make_sampled(tmp_path, tiles=(1, 1)), tmp_path / "raster.bin"
    raster.write_bytes(raster.read_bytes().replace(b'"format": 1', b'"format": 9', 1))
    with pytest.raises(MdssError, match="newer mdss"):
        slide.patches([0])


@given(seed=st.integers(0, 2**32), size=st.integers(1, 8))
def test_box_counts_are_exact_after_the_sums_wrap_around(seed, size):
    random = np.random.default_rng(seed)
    counts = random.integers(0, 2**26, (40, 50), np.uint32)
    corners = random.integers(0, (51 - size, 41 - size), (20, 2))
    expected = [counts[y : y + size, x : x + size].sum() for x, y in corners]
    assert SummedArea(counts).count(corners, size).tolist() == expected


def test_writing_and_reading_a_folder_does_not_load_pandas(tmp_path):
    code = (
        "import pathlib, sys; from tests.support.sampled import make_sampled;"
        "make_sampled(pathlib.Path(sys.argv[1]), tiles=(1, 1)).tile_table();"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[2], check=True
    )
