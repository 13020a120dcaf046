import json
import shutil

import pytest

from mdss.errors import MdssError
from mdss.qupath.project import corrections_are_current
from mdss.qupath.project_file import project_slides
from mdss.qupath.scripts import ScriptImage
from mdss.qupath.stamps import record_loaded, record_stamps, unloaded
from mdss.qupath.tasks import Task, data_stamp
from tests.support.qupath import reading, write_qpproj


def touch(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_users_project_from_windows_lists_its_slides(data, tmp_path):
    qpproj = data / "qupath/from_users/v0.3.2_tcga_coad.qpproj"
    names = [image["imageName"] for image in json.loads(qpproj.read_text("utf-8"))["images"]]
    here = touch(tmp_path / "a case" / names[0])

    slides = project_slides(qpproj, [tmp_path])
    assert [slide.path.name for slide in slides] == names
    assert [slide.path for slide in slides if slide.moved] == [here]
    assert (slides[0].mpp, slides[0].size) == (0.252, (176501, 85037))


def test_slides_that_moved_with_the_project_are_found(tmp_path):
    name = "scans/é 100% [a], 'b'+#.svs"
    write_qpproj(tmp_path / "old/qupath/project.qpproj", reading(touch(tmp_path / "old" / name)))
    assert not project_slides(tmp_path / "old/qupath/project.qpproj")[0].moved
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert project_slides(tmp_path / "new/qupath/project.qpproj")[0].path == tmp_path / "new" / name


def test_a_link_keeps_its_own_name(tmp_path):
    qpproj = write_qpproj(tmp_path / "qupath/project.qpproj", reading(tmp_path / "gone/P1.svs"))
    (tmp_path / "P1.svs").symlink_to(touch(tmp_path / "store/0f3a.svs"))
    assert project_slides(qpproj, [tmp_path])[0].path == tmp_path / "P1.svs"


def test_a_name_that_two_files_have_is_not_guessed(tmp_path):
    qpproj = write_qpproj(tmp_path / "qupath/project.qpproj", reading(tmp_path / "gone/1.svs"))
    for patient in "ab":
        touch(tmp_path / "slides" / patient / "1.svs")
    assert not project_slides(qpproj, [tmp_path / "slides"])[0].path.exists()


@pytest.mark.parametrize(
    ("value", "unit", "mpp"), [(0.25, "µm", 0.25), (1.0, "px", None), (1.0, "µm", None)]
)
def test_a_readers_placeholder_is_no_pixel_size(tmp_path, value, unit, mpp):
    calibration = {key: {"value": value, "unit": unit} for key in ("pixelWidth", "pixelHeight")}
    metadata = {"width": 9, "height": 9, "pixelCalibration": calibration}
    qpproj = write_qpproj(tmp_path / "p.qpproj", reading(tmp_path / "a") | {"metadata": metadata})
    assert project_slides(qpproj)[0].mpp == mpp


def test_the_frame_of_each_image_is_read(tmp_path):
    slide = touch(tmp_path / "a.scn")
    rotated = {"builderType": "rotated", "builder": reading(slide)}
    builders = reading(slide, "--series", "2"), reading(slide, "--no-crop"), rotated
    slides = project_slides(write_qpproj(tmp_path / "project.qpproj", *builders))
    assert [(each.series, each.uncropped, each.transformed) for each in slides] == [
        (2, False, False),
        (None, True, False),
        (None, False, True),
    ]
    assert {each.path for each in slides} == {slide}


@pytest.mark.parametrize("text", ["", "[]", '{"images": [{"path": "a.svs"}]}'])
def test_what_is_not_a_project_is_refused(tmp_path, text):
    with pytest.raises(MdssError, match=r"a\.qpproj: is not a project of QuPath"):
        project_slides(touch(tmp_path / "a.qpproj", text))


def test_corrections_are_stale_exactly_after_a_save_or_a_loss(tmp_path):
    qpproj = write_qpproj(tmp_path / "q/project.qpproj", reading(touch(tmp_path / "a.svs")))
    out, (slide,) = tmp_path / "corrections", project_slides(qpproj)

    def export():
        touch(out / "a.geojson")
        record_stamps([slide], {"1": data_stamp(slide.data)}, out)
        assert corrections_are_current(qpproj, out)

    assert corrections_are_current(qpproj, out)
    for change in (
        lambda: touch(slide.data, "saved"),
        lambda: touch(slide.data, "saved again"),
        (out / "a.geojson").unlink,
        lambda: touch(out / ".exported.json", "{"),
    ):
        change()
        assert not corrections_are_current(qpproj, out)
        export()


def test_layers_are_loaded_again_only_after_a_change(tmp_path):
    slide, about = touch(tmp_path / "a.svs"), touch(tmp_path / "layers/layers.json")
    slides = project_slides(write_qpproj(tmp_path / "qupath/project.qpproj", reading(slide)))
    image = ScriptImage(str(slide), 1, 1, 0.5, True, None, {}, str(about.parent))
    tasks = [Task("a", image, ["1"], None)]
    data = touch(slides[0].data)

    for changed in (data, about, data):
        touch(changed, changed.read_text() + "more")
        record_stamps(slides, {"1": data_stamp(data)}, tmp_path)
        assert unloaded(tasks, slides, tmp_path) == tasks
        record_loaded(tasks, tmp_path)
        assert unloaded(tasks, slides, tmp_path) == []
