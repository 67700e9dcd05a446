"""A run of format 1, as format 2 would have stored it."""

from typing import Any

import numpy as np

from geocnn.precision import HeldOut

Arrays = dict[str, np.ndarray]


def upgrade(manifest: dict[str, Any], arrays: dict[str, Arrays]) -> None:
    """Change the manifest, and the arrays of its parts by name, in place."""
    about, parts = manifest["about"], manifest["parts"]
    config = about["config"]
    saw_test = about.pop("saw_test")
    about |= {
        "period": {},
        "piles": [],
        "updated": saw_test and not config.get("refit") and config.get("folds", 1) == 1,
    }

    # Its val rows stand for every kind of post, as it kept nothing that tells one kind from another.
    val = {name: arrays["val"][parts["val"][name]] for name in ("truth", "ranked", "probabilities")}
    count = len(val["truth"])
    held_out = arrays["held_out"] = {
        "confidence": np.tile(val["probabilities"][:, 0], 2),
        "right": np.tile(val["ranked"][:, 0] == val["truth"], 2),
        "is_stranger": np.arange(2 * count) < count,
        "days_outside": np.zeros(2 * count, np.float32),
        "group": (np.arange(2 * count) % 4096).astype(np.int16),
    }
    parts["held_out"] = {name: name for name in held_out}
    for name in ("val", "test"):
        confidence = arrays[name][parts[name]["probabilities"]][:, 0]
        supported = HeldOut(**held_out).supported(confidence, confidence >= 0, np.zeros_like(confidence))
        arrays[name] |= {"supported": supported, "error_m": np.full_like(confidence, np.nan)}
        parts[name] |= {"supported": "supported", "error_m": "error_m"}
