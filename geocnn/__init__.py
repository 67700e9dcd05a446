"""Rank a city's landmarks for social posts that carry no coordinates."""

import os
import sys
from typing import TYPE_CHECKING

from geocnn.errors import InputError

if TYPE_CHECKING:
    from geocnn.geotagger import Geotagger

__version__ = "0.2.0"
__all__ = ["Geotagger", "InputError"]

# torch's threads spin while they wait, which on shared cores makes training ten times as slow. Their library reads
# this setting once, as torch is imported.
if "torch" not in sys.modules:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> type:
    # Geotagger brings torch, which `geocnn --help` and `geocnn label` should not wait for.
    if name == "Geotagger":
        from geocnn.geotagger import Geotagger

        return Geotagger
    raise AttributeError(f"module 'geocnn' has no attribute {name!r}")
