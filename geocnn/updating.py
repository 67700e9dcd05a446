"""New landmarks and history for a trained run, without training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from geocnn.config import NetworkFiles, Reading
from geocnn.data.dataset import assemble
from geocnn.data.network import read_tables
from geocnn.data.posts import PostReader
from geocnn.data.revision import merged
from geocnn.errors import InputError
from geocnn.features.fields import post_keys
from geocnn.geotagger import Geotagger, Learned
from geocnn.outcomes import Outcomes
from geocnn.profile import Profile
from geocnn.run_folder import RunFolder, reserved, save_run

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
    """Save `run`, with what is new, as `out`."""
    if not (posts or landmarks or any(vars(network).values())):
        raise InputError("nothing to add: give --posts, --landmarks or a table of the network")
    with reserved(out, overwrite):
        folder, tagger, reader = RunFolder(run), Geotagger.load(run), PostReader(reading)
        places = merged(folder.landmarks, landmarks) if landmarks else folder.landmarks
        config = replace(folder.about.config, timezone=folder.about.timezone)
        new, tables = reader.whole(reader.files(posts) if posts else []), read_tables(vars(network), reading)
        files = f"{', '.join(posts)} and {run}"
        data = assemble(new, places, tables, config, files, reader.passed_over, folder.about.piles)
        profile, keys = folder.part("profile", Profile), post_keys(data.placed)
        hours = np.pad(profile.hours, ((0, places.height - len(profile.hours)), (0, 0)))
        parts = {
            "model": Learned.of(tagger.model.updated(data)),
            # Until now the new posts were held out, so they show what can be promised for the next ones.
            "held_out": tagger.held_out.extended(tagger.trial(data.placed.filter(profile.learned.find(keys) < 0))),
            "val": folder.part("val", Outcomes),
            "test": folder.part("test", Outcomes),
            "profile": replace(profile, hours=hours, learned=profile.learned.extended(keys)),
        }
        about = replace(folder.about, updated=True, piles=[*data.piles])
        save_run(out, about, places, parts, folder.read("metrics.csv").decode())
