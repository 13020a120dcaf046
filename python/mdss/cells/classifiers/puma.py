"""The public PUMA set while it is still in the archives that Zenodo serves."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mdss.errors import MdssError

PUMA_FILE = re.compile(r"training_set_(primary|metastatic)_roi_\d+(\.tiff?|_nuclei\.geojson)")
# The others hold tissue outlines and wider views, which training does not need.
PUMA_ARCHIVE = re.compile(r".*training_dataset_(tif_ROIs|geojson_nuclei).*\.zip", re.IGNORECASE)
MAX_FILE_MIB = 64  # an image has 4


def unpack_puma(files: Sequence[Path], scratch: Path) -> list[Path]:
    """Copy into `scratch` the images and nuclei that `files` hold only inside PUMA's archives."""
    present = {path.name for path in files}
    unpacked = []
    for path in files:
        if not PUMA_ARCHIVE.fullmatch(path.name):
            continue
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    name = PurePosixPath(member.filename).name
                    if PUMA_FILE.fullmatch(name) and name not in present:
                        present.add(name)
                        unpacked.append(_unpack(archive, member, scratch / name))
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise MdssError(f"{path}: cannot be unpacked ({error}); download it again") from None
    return unpacked


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> Path:
    if member.file_size > MAX_FILE_MIB * 2**20:
        raise MdssError(f"{archive.filename}: {target.name} is over {MAX_FILE_MIB} MiB")
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return target
