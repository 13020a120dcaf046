"""Errors that users can act on. Each message is one line that names the file and the cause."""


class MdssError(Exception):
    """A bad input, setting or call. The command line prints it without a traceback."""


class SlideError(MdssError):
    """One slide cannot be processed. The others go on."""
