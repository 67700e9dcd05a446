"""Accuracy@1 on test rows, for geocnn and for peers that are tuned on the val rows.

Each figure is the mean over the seeds, with its 95% bootstrap interval over posts.
"""

import argparse
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import inputs, peers
from geocnn.config import load_config
from geocnn.data.loading import load_dataset
from geocnn.data.places import points_of
from geocnn.evaluation.metrics import errors_m, hits_within, interval, trust
from geocnn.runs.folder import open_run

PEERS = {"svm": peers.Svm, "fasttext": peers.FastText}


def peer_runs(kind, settings, seeds, rows):
    config = load_config("fusion", **settings)
    data = next(load_dataset(config).folds(config))
    train, val, scored = (data.part(name).labelled for name in ("train", "val", rows))
    tries = [(kind(data.timezone, 0, **chosen).fit(train), chosen) for chosen in kind.GRID]
    first, chosen = max(tries, key=lambda tried: np.mean(tried[0].rank(val)[:, 0] == val["landmark"].to_numpy()))
    for seed in range(seeds):
        peer = kind(data.timezone, seed, **chosen).fit(train) if seed else first
        yield scored["landmark"].to_numpy(), peer.rank(scored), points_of(data.landmarks), {}


def own_runs(config, settings, seeds, rows):
    for seed in range(seeds):
        with TemporaryDirectory() as folder:
            run = open_run(inputs.trained(config, Path(folder, "run"), **settings, seed=seed))
            scored = run.parts[rows]
        yield scored.at_landmarks.truth, scored.at_landmarks.ranked, points_of(run.landmarks), trust(scored)


def line(runs):
    truths, rankings, points, trusts = zip(*runs, strict=True)
    hits = np.mean([hits_within(*run)[:, :5] for run in zip(truths, rankings, strict=True)], axis=0)
    metres = np.mean([errors_m(*run)[:, 0].mean() for run in zip(truths, rankings, points, strict=True)])
    cells = [
        "{:.3f} ({:.3f} to {:.3f})".format(hits[:, 0].mean(), *interval(hits[:, 0])),
        f"{hits[:, -1].mean():.3f}",
        f"{metres:.0f}",
    ]
    for key in ("calibration_error", "precision@90", "coverage@90", "elsewhere_auroc"):
        values = [found[key] for found in trusts if found.get(key) is not None]
        cells.append(f"{np.mean(values):.3f}" if values else "")
    return " | ".join(cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="+", help='a city\'s folder and any settings, as in "cities/barcelona split=split_time"'
    )
    parser.add_argument("--models", nargs="+", default=["fusion", *PEERS], help="shipped configs, svm or fasttext")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", choices=["val", "test"], default="test", help="val, for choosing settings")
    given = parser.parse_args()
    print("| case | model | Acc@1 | Acc@5 | mean m | calibration error | precision at 0.9 | coverage | AUROC |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for case in given.cases:
        folder, *pairs = shlex.split(case)
        settings = inputs.city_settings(folder) | {"split": "split"} | dict(pair.split("=", 1) for pair in pairs)
        settings["posts"] = settings["posts"].split(",")
        for model in given.models:
            runs = (
                peer_runs(PEERS[model], settings, given.seeds, given.rows)
                if model in PEERS
                else own_runs(model, settings, given.seeds, given.rows)
            )
            print(f"| {' '.join([Path(folder).name, *pairs])} | {model} | {line(runs)} |", flush=True)
