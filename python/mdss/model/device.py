"""Where networks run, and in which precision."""

from functools import cache

import torch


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
