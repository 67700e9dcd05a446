"""Training into a run folder, with checkpoints beside it from which a stopped run can carry on."""

import logging
import shutil
import zlib
from pathlib import Path

from geocnn.config import Config
from geocnn.data.loading import load_dataset
from geocnn.errors import InputError
from geocnn.runs.folder import reserved, save_run
from geocnn.training.pipeline import Trained, check_config, train
from geocnn.training.processes import is_chief

log = logging.getLogger(__name__)


def train_into(out: Path, config: Config, name: str, *, resume: bool = False, overwrite: bool = False) -> Trained:
    """Train the config called `name`, and save the run as the folder `out`."""
    check_config(config)
    checkpoints = out.resolve().with_name(f"{out.resolve().name}.partial")
    if not is_chief(config):
        return train(config, name, load_dataset(config), checkpoints)
    with reserved(out, overwrite):
        data = load_dataset(config)
        _claim(checkpoints, f"{zlib.crc32(repr(config).encode())} {data.fingerprint()}", resume)
        try:
            trained = train(config, name, data, checkpoints)
            save_run(trained.run, out, overwrite)
        except BaseException:
            if not any(checkpoints.rglob("*.ckpt")):  # nothing to carry on from
                shutil.rmtree(checkpoints, ignore_errors=True)
            raise
        shutil.rmtree(checkpoints)
    return trained


def _claim(checkpoints: Path, job: str, resume: bool) -> None:
    """Make the folder, or take over that of a stopped run. Its file `job` tells which settings and data it is for."""
    if not (checkpoints / "job").exists():
        if checkpoints.exists():
            raise InputError(f"{checkpoints}: this is in the way of the checkpoints; give another --out")
    elif not resume:
        log.info(f"Starting over; --resume would have carried on from {checkpoints}.")
        shutil.rmtree(checkpoints)
    elif (checkpoints / "job").read_text() != job:
        raise InputError(f"{checkpoints}: begun with other settings or data; repeat that command, or drop --resume")
    checkpoints.mkdir(parents=True, exist_ok=True)
    (checkpoints / "job").write_text(job)
