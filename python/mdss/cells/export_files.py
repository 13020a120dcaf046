"""The bytes of an exported file, plain or in a .gz or .zip, and the limits on what it holds."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any

from isal import igzip, isal_zlib

from mdss.errors import MdssError

CHUNK_BYTES = 4 << 20

# Twice the cells of the largest resections.
MAX_OBJECTS = 10**7
# QuPath makes 41 on H&E, and a few hundred with smoothing and texture.
MAX_MEASUREMENTS = 2000
# Far past any slide, and within what 32 bits hold in hundredths.
MAX_COORDINATE = 10**7
# QuPath takes 2.7 kB a cell.
MAX_UNPACKED_BYTES = 40 * 10**9
# Exports pack about 4 to 1, and indented ones 20 to 1. Small files may pack as they like.
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 64 * 10**6

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    isal_zlib.error,
)


def require_within(path: Path, found: int, limit: int, what: str) -> None:
    if found > limit:
        raise MdssError(f"{path}: is past the limit of {limit:,} {what}")


def read_chunks(path: Path) -> Iterator[bytes]:
    try:
        size = path.stat().st_size
        limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * size))
        with ExitStack() as stack:
            file, declared = _open(path, stack)
            while max(size, declared, file.tell()) <= limit:
                if not (chunk := file.read(CHUNK_BYTES)):
                    return
                yield chunk
    except _DAMAGE as error:
        raise MdssError(f"{path}: is cut short or damaged ({error})") from error
    except (OSError, RuntimeError) as error:  # zipfile's RuntimeError is for a password
        reason = getattr(error, "strerror", None) or error
        raise MdssError(f"{path}: cannot be read ({reason})") from error
    raise MdssError(
        f"{path}: is past the limit of {MAX_UNPACKED_BYTES // 10**9} GB unpacked, "
        f"or {MAX_PACKING_RATIO} times its packed size"
    )


def _open(path: Path, stack: ExitStack) -> tuple[IO[bytes], int]:
    """The stream, and its unpacked size if the file declares one."""
    suffix = path.suffix.lower()
    if suffix == ".gz":
        return stack.enter_context(igzip.open(path)), 0  # type: ignore[no-untyped-call]
    if suffix != ".zip":
        return stack.enter_context(path.open("rb")), 0
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise MdssError(f"{path}: holds {len(members)} files, and mdss reads a .zip of one")
    return stack.enter_context(archive.open(members[0])), members[0].file_size
