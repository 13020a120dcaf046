"""Errors that users can act on. Each message is one line that names the file and the cause."""

import errno
import os
from pathlib import Path

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


class MdssError(Exception):
    """A bad input, setting or call. The command line prints it without a traceback."""


class SlideError(MdssError):
    """One slide cannot be processed. The others go on."""


def disk_full(path: Path | str) -> MdssError:
    return MdssError(f"{path}: the disk is full. Finished results are kept; free space and rerun")


def is_disk_full(error: BaseException) -> bool:
    # Libraries in C and Rust pass on the system's message, but not always its number.
    return any(os.strerror(code) in str(error) for code in NO_SPACE)
