"""Loops that neither numpy nor torch has a kernel for, compiled by numba on first use and kept on disk."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import register_jitable

Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that releases the GIL, so that chunks run side by side."""
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder for the cache can be written, so each process compiles for itself
        return njit(nogil=True, **_OPTIONS)(function)


inline_kernel: Compiler = register_jitable(
    _nrt=False, **_OPTIONS
)  # part of a kernel; as it allocates nothing, calls are free
