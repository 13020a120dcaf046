"""Where networks run, and in which precision."""

import ctypes
import platform
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
LARGEST_HEAP_BLOCK = 32 << 20  # the most that glibc accepts
KEPT_FREE_BYTES = 512 << 20


@cache
def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    # Otherwise cuDNN may pick kernels whose sums change from run to run.
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


@cache
def fast_dtype() -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if best_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
