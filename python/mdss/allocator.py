"""A setting of the C allocator, for loops that make and drop large arrays."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h
LARGEST_HEAP_BLOCK = 32 << 20  # the most that glibc accepts
KEPT_FREE_BYTES = 512 << 20
THREAD_HEAP_BYTES = 64 << 20  # a thread's empty heap is kept only if the padding is as large


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from handing each step's arrays back to the system, only to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
        libc.mallopt(M_TOP_PAD, THREAD_HEAP_BYTES)
