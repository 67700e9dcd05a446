"""Rank a city's landmarks for social posts that carry no coordinates."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from geocnn.errors import InputError

if TYPE_CHECKING:
    from geocnn.estimator import GeotagClassifier
    from geocnn.geotagger import Geotagger

__version__ = "0.3.0"
__all__ = ["GeotagClassifier", "Geotagger", "InputError"]

# torch's threads spin while they wait, which on shared cores makes training ten times as slow. Their library reads
# this setting once, as torch is imported.
if "torch" not in sys.modules:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> type:
    # These bring torch, which `geocnn --help` and `geocnn label` should not wait for.
    if module := {"Geotagger": "geotagger", "GeotagClassifier": "estimator"}.get(name):
        return getattr(import_module(f"geocnn.{module}"), name)
    raise AttributeError(f"module 'geocnn' has no attribute {name!r}")
