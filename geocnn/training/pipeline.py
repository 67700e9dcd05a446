"""A whole run: read, fit, calibrate, score and save."""

import logging
import shutil
import zlib
from pathlib import Path

import polars as pl
import torch

from geocnn.config import Config
from geocnn.data.dataset import Dataset, load_dataset
from geocnn.errors import InputError
from geocnn.geotagger import Geotagger
from geocnn.models import Model, model_class
from geocnn.outcomes import DEPTH, Outcomes
from geocnn.run_folder import About, check_free, save_run
from geocnn.training.calibration import temperature
from geocnn.training.harness import fit

log = logging.getLogger(__name__)


def train(config: Config, name: str, out: Path, *, resume: bool = False, overwrite: bool = False) -> None:
    """Train the config called `name`, and save the run as the folder `out`."""
    check_free(out, overwrite)
    model_class(config.model)
    data = load_dataset(config)
    rows, val = data.part("train"), data.part("val")
    model = _prepare(config, rows)
    work = _work_folder(out, config, data, resume)
    epochs = fit(model, rows, val, work / "scored", config.epochs)

    counts = rows.labelled["landmark"].value_counts().sort("count", "landmark", descending=[True, False])
    about = About(
        name,
        config,
        data.timezone,
        temperature(model, val.labelled),
        counts["landmark"].head(DEPTH).to_list(),
        epochs,
    )
    tagger = Geotagger(model, data.landmarks, about)
    test = data.part("test").labelled
    outcomes = Outcomes.of(test, tagger.rank_all(test, DEPTH))
    if config.refit:
        log.info("Training again on every row.")
        model = _prepare(config, data)
        fit(model, data, None, work / "refit", epochs)
        tagger = Geotagger(model, data.landmarks, about)

    check_free(out, overwrite)
    save_run(
        out, about, data.landmarks, {"model": tagger.learned, "test": outcomes}, _metrics(work / "scored")
    )
    shutil.rmtree(work)


def _prepare(config: Config, rows: Dataset) -> Model:
    torch.manual_seed(config.seed)
    return model_class(config.model).prepare(config, rows)


def _work_folder(out: Path, config: Config, data: Dataset, resume: bool) -> Path:
    """Where checkpoints lie until the run is saved."""
    work = out.resolve().with_name(f"{out.resolve().name}.partial")
    stamp, job = work / "job", f"{zlib.crc32(repr(config).encode())} {data.posts.hash_rows().sum()}"
    if stamp.exists():
        if resume and stamp.read_text() != job:
            raise InputError(
                f"{work}: begun with other settings or data; repeat that command, or drop --resume"
            )
        log.info(
            f"Resuming from {work}."
            if resume
            else f"Starting over; --resume would have carried on from {work}."
        )
        if resume:
            return work
        shutil.rmtree(work)
    elif work.exists() and any(work.iterdir()):
        raise InputError(f"{work}: this folder is in the way of the checkpoints; give another --out")
    work.mkdir(parents=True, exist_ok=True)
    stamp.write_text(job)
    return work


def _metrics(folder: Path) -> str:
    """Lightning's logs, one for each time that the run was started, as a line an epoch."""
    logs = [
        pl.read_csv(path, infer_schema=False)
        for path in sorted(folder.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime)
    ]
    table = pl.concat(logs, how="diagonal").drop("step").cast(pl.Float64)
    return (
        table.group_by(pl.col("epoch").cast(pl.Int64) + 1, maintain_order=True)
        .last(ignore_nulls=True)
        .write_csv(float_precision=5)
    )
