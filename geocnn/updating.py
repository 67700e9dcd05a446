"""New landmarks and history for a trained run, without training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import NetworkFiles, Reading
from geocnn.data.dataset import assemble
from geocnn.data.landmarks import index_of, points_of, read_landmarks
from geocnn.data.network import read_tables
from geocnn.data.posts import PostReader
from geocnn.errors import InputError
from geocnn.features.fields import post_keys
from geocnn.geotagger import Geotagger, Learned
from geocnn.outcomes import Outcomes
from geocnn.profile import Profile
from geocnn.run_folder import RunFolder, check_free, save_run

log = logging.getLogger(__name__)


def update(
    run: str,
    out: Path,
    posts: Sequence[str],
    landmarks: str | None,
    network: NetworkFiles,
    reading: Reading,
    overwrite: bool = False,
) -> None:
    """Save `run`, with what is new, as `out`. Its scores stay those of its training."""
    check_free(out, overwrite)
    if not (posts or landmarks or any(vars(network).values())):
        raise InputError("nothing to add: give --posts, --landmarks or a table of the network")
    folder, tagger, reader = RunFolder(run), Geotagger.load(run), PostReader(reading)
    places = _merged(folder.landmarks, landmarks) if landmarks else folder.landmarks
    config = replace(folder.about.config, timezone=folder.about.timezone)
    new = reader.whole(reader.files(posts) if posts else [])
    data = assemble(
        new, places, read_tables(vars(network), reading), config, f"{', '.join(posts)} and {run}", reader.passed_over
    )
    profile = folder.part("profile", Profile)
    hours = np.pad(profile.hours, ((0, places.height - len(profile.hours)), (0, 0)))
    parts = {
        "model": Learned.of(tagger.model.updated(data)),
        "val": tagger.val,
        "test": folder.part("test", Outcomes),
        "profile": replace(profile, hours=hours, learned=profile.learned.extended(post_keys(data.placed))),
    }
    save_run(out, replace(folder.about, saw_test=True), places, parts, folder.read("metrics.csv").decode())


def _merged(known: pl.DataFrame, path: str) -> pl.DataFrame:
    """The known landmarks keep their rows, and the new ones follow."""
    numbers = [int(name) for name in known["id"] if name.isdecimal() and len(name) < 16]
    listed = read_landmarks(path, first_number=max(numbers, default=0) + 1)
    row = index_of(listed["id"], known)
    again = listed.filter(row.is_not_null())
    moved = geo.distance(points_of(again), points_of(known[row.drop_nulls()])) > 100
    for landmark in again["id"].filter(moved).head(1):
        raise InputError(f"{path}: the run has landmark {landmark!r} at another place; give new landmarks new ids")
    new = listed.filter(row.is_null()).join(
        known, ["name", "lat", "lon"], "anti", nulls_equal=True, maintain_order="left"
    )
    log.info(f"{new.height:>9,} new landmarks")
    return pl.concat([known, new])
