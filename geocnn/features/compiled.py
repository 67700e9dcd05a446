"""Loops that neither numpy nor torch has a kernel for, compiled by numba on first use and kept on disk."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

kernel: Compiler = njit(cache=True, nogil=True, **_OPTIONS)  # releases the GIL, so that chunks run side by side
step: Compiler = register_jitable(_nrt=False, **_OPTIONS)  # part of a kernel; as it allocates nothing, calls are free
