"""Work that several evidence sources need, or one needs twice."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class Memo:
    """A base for objects that never change, so that what is derived from one can be kept with it."""

    def once(self, derive: Callable[[Self], Result]) -> Result:
        """`derive(self)`, worked out on the first call."""
        results: dict[Any, Any] = vars(self).setdefault("_results", {})
        if derive not in results:
            results[derive] = derive(self)
        return results[derive]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_results": {}}
