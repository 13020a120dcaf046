"""The one way in which mdss compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. The code releases the GIL, so threads scale."""
    # NumPy's error model drops the test before each division, which would stop vectorisation.
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
