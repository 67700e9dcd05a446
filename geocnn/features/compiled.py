"""Loops that neither numpy nor torch has a kernel for, compiled by numba on first use and kept on disk."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

# A kernel releases the GIL, so that chunks run side by side.
kernel: Compiler = njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_ARITHMETIC)
# A step is part of a kernel. It allocates nothing, so passing it arrays costs nothing.
step: Compiler = register_jitable(_nrt=False, no_cfunc_wrapper=True, **_ARITHMETIC)
