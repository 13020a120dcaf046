import pytest

from mdss.errors import MdssError
from mdss.settings.reading import read_settings
from mdss.settings.study import Settings


def read(tmp_path, text):
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    return read_settings(tmp_path / "study.toml", Settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detecton]\nthreshold = 1", "did you mean detection?"),
        ("[detection]\nSigma = 1", "did you mean detection.sigma_um?"),
        ("dropout = 0.5", "did you mean training.dropout?"),
        ("[training]\ndropout = 7", "training.dropout: Input should be less than 1"),
        ("[detection]\nthreshold = nan", "detection.threshold"),
        ("engine = builtin", "line 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(MdssError, match=r"study\.toml") as caught:
        read(tmp_path, text)
    assert message in str(caught.value)


def test_a_file_from_notepad_is_read(tmp_path):
    assert read(tmp_path, '\ufefftrain = "a"\r\ntest = ["b"]\r\n').train == ("a",)
