"""A run of format 1, as format 2 would have stored it. What format 1 left to the code is frozen in format-1.json."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from geocnn.inference.precision import HeldOut
from geocnn.sentinels import ELSEWHERE

Tree = dict[str, Any]  # JSON, in which an array is its name
Arrays = dict[str, np.ndarray]


def upgrade(manifest: Tree, arrays: dict[str, Arrays]) -> Tree:
    """The manifest of format 2. The `arrays` of each part are changed to go with it."""
    frozen = json.loads(Path(__file__).with_name("format-1.json").read_bytes())
    about, parts = manifest["about"], manifest["parts"]
    config, model = frozen["config"] | about["config"], parts["model"]
    metadata = {name: about[name] for name in ("name", "timezone", "epochs", "appendix")}
    metadata |= {
        "config": config,
        "fingerprint": None,
        "piles": [],
        "updated": about["saw_test"] and not config["refit"] and config["folds"] == 1,
    }

    held_out = _held_out({name: arrays["val"][parts["val"][name]] for name in ("truth", "ranked", "probabilities")})
    model["held_out"] = _stored(vars(held_out), arrays["model"])
    model |= {"calibration": about["calibration"] | frozen["calibration"], "period": {}}
    for name in ("val", "test"):
        confidence = arrays[name][parts[name]["probabilities"]][:, 0]
        ones = np.ones(len(confidence), np.int16)
        added = {
            "supported": held_out.supported(confidence, ones > 0, ones * 0),
            "error_m": ones * np.nan,
            "fold": ones,
        }
        parts[name] |= _stored(added, arrays[name])

    model["tables"] |= frozen["tables"].get(config["model"], {})
    if config["model"] == "fusion":
        model |= _fusion(model["tables"], model["weights"], config, frozen)
        for name in (model["weights"][f"ranker.off_list.{kind}"] for kind in ("weight", "bias")):
            arrays["model"][name] = np.insert(arrays["model"][name], 2, 0, axis=0)  # without a screen, it is never used
        landmarks = model["tables"]["encoder"]["history"]["visits"]["landmarks"]
        evenly = {"shares": np.full(landmarks, 1 / landmarks, np.float32)}
        model["tables"]["rest"] = _stored(evenly, arrays["model"]) | frozen["rest"]
        places = model["tables"]["encoder"]["history"]["visits"]["place"]
        arrays["model"][places] = np.where(arrays["model"][places] < 0, np.int32(ELSEWHERE), arrays["model"][places])
    return {"metadata": metadata, "parts": parts}


def _stored(new: Arrays, arrays: Arrays) -> Tree:
    arrays |= new
    return {name: name for name in new}


def _held_out(val: Arrays) -> HeldOut:
    """The val rows stand for strangers and for known users alike, as nothing was kept that tells them apart."""
    count = len(val["truth"])
    return HeldOut(
        confidence=np.tile(val["probabilities"][:, 0], 2),
        right=np.tile(val["ranked"][:, 0] == val["truth"], 2),
        is_stranger=np.arange(2 * count) < count,
        days_outside=np.zeros(2 * count, np.float32),
        group=np.arange(2 * count).astype(np.int16),
    )


def _fusion(tables: Tree, weights: Tree, config: Tree, frozen: Tree) -> Tree:
    old, wording = tables["evidence"], tables["evidence"]["wording"] or {}
    used = [name for name in frozen["parameters"] if name in ("prior", *config["evidence"])]
    paths = [">".join(feature["path"]) for feature in old["paths"]]

    def named(kind: str) -> list[str]:
        return [name for name in frozen[kind] if name.split(".")[0] in used]

    contents = {
        "prior": {"count": config["shortlist"]},
        "ngrams": {
            "vectorizer": {"tfidf": old["bag"], "timezone": old["visits"]["fields"]["timezone"]} | frozen["vectorizer"],
            **{new: wording.get(name) for name, new in frozen["wording"].items()},
        },
        "cnn": {
            "config": frozen["config"] | {name: config[name] for name in ("vectors", "dimensions", "filters", "seed")},
            "tables": (tables["cnn"] or {}) | frozen["tables"]["cnn"],
            "weights": {name.removeprefix("cnn."): array for name, array in weights.items() if name.startswith("cnn.")},
        },
        "names": old["gazetteer"],
        "network": {"paths": old["paths"], "log_counts": config["log_counts"], "geo_epsilon": config["geo_epsilon"]},
        "neighbours": {"pooled": named("pooled")},
    }
    reaches = frozen["parameters"]["neighbours"]["reaches_m"] * ("neighbours" in used)
    pooled = [f"neighbours.{name}_within_{reach}m" for name in named("pooled") for reach in reaches]
    of_paths = [f"network.{path}" for path in paths]
    votes = named("votes") + [name for name in of_paths if not name.endswith("geotag")]
    encoder = {
        "history": {"visits": old["visits"], "graph": old["graph"]},
        "sources": {name: frozen["parameters"][name] | contents.get(name, {}) for name in used},
        "recipe": {"size": config["shortlist"], "weights": dict.fromkeys(votes, 1)},
        "pair_features": named("pair_features") + pooled + named("later_pair_features") + of_paths,
        "post_features": named("post_features"),
    }
    shape = {"hidden": config["hidden"], "middle": config["hidden"] // 2 + 1}
    return {
        "tables": {"encoder": encoder, "ranker": shape, "knows_elsewhere": tables["knows_elsewhere"]},
        "weights": {new: weights[name] for name, new in frozen["weights"].items()},
    }
