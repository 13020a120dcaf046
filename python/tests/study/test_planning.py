from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, VLWholeSlideMicroscopyImageStorage

from mdss.slides.formats import slide_files
from mdss.study.planning import find_slides
from mdss.study.segmenting import slide_paths


def write_dicom(path, series):
    header = Dataset()
    header.SOPClassUID, header.SOPInstanceUID = VLWholeSlideMicroscopyImageStorage, "1.2.3"
    header.SeriesInstanceUID = series
    header.ensure_file_meta()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.save_as(path, enforce_file_format=True)


def test_a_dicom_series_is_one_slide(tmp_path):
    for name, series in {"a0": "1.1", "a1": "1.1", "b0": "1.2", "c": "1.1"}.items():
        write_dicom(tmp_path / f"{name}.dcm", series)
    (tmp_path / "damaged.dcm").write_bytes(b"no header")
    found = find_slides(tmp_path)
    assert [path.stem for path in found] == ["a0", "b0", "damaged"]
    assert [path.stem for path in slide_files(found[0])] == ["a0", "a1", "c"]
    assert slide_paths(sorted(tmp_path.iterdir())) == found


def test_photographs_and_companions_in_a_folder_are_not_slides(tmp_path):
    slides = ["a.mrxs", "b.vms", "labelled.png", "macro study.svs"]
    for name in (*slides, "a/preview.tif", "b-0.jpg", "b_Label.jpg", "c-macro2.png", "._a.svs"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("ImageFile=b-0.jpg")
    assert [path.name for path in find_slides(tmp_path)] == slides
