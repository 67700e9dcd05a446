"""Loops that neither numpy nor torch has a kernel for, compiled by numba on first use and kept on disk."""

from collections.abc import Callable
from typing import Any

from numba import njit


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"}, **options)


kernel = _compiler()  # releases the GIL, so that chunks run side by side
step = _compiler(_nrt=False)  # part of a kernel that allocates nothing, so passing it arrays costs nothing
