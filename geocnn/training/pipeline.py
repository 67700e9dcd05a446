"""A whole run: read, fit, calibrate, score and save."""

import logging
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import polars as pl
import torch

from geocnn.config import Config
from geocnn.data.dataset import Dataset, load_dataset
from geocnn.errors import InputError
from geocnn.geotagger import Geotagger, Learned
from geocnn.models import Model, model_class
from geocnn.outcomes import DEPTH, Outcomes
from geocnn.profile import Profile, traits_of
from geocnn.run_folder import About, check_free, save_run
from geocnn.training.calibration import calibrate
from geocnn.training.harness import fit, is_chief

log = logging.getLogger(__name__)


def train(config: Config, name: str, out: Path, *, resume: bool = False, overwrite: bool = False) -> None:
    """Train the config called `name`, and save the run as the folder `out`.

    Over several folds, the scores are those of all folds' test rows, and the model is the last fold's.
    """
    check_free(out, overwrite)
    model_class(config.model)
    data = load_dataset(config)
    fingerprint = data.fingerprint()
    work = _Checkpoints(out, f"{zlib.crc32(repr(config).encode())} {fingerprint}", resume)
    vals, tests, appendices = [], [], []
    for number, fold in enumerate(data.folds(config), 1):
        rows, val, test = (fold.part(part) for part in ("train", "val", "test"))
        model = _prepare(config, rows)
        epochs = fit(model, rows, val, work.folder(f"fold-{number}"), config.epochs)
        about = About(
            name, config, data.timezone, calibrate(model, val), epochs, fingerprint, config.folds > 1 or config.refit
        )
        tagger = Geotagger(model, data.landmarks, about)
        vals.append(Outcomes.of(val.placed, tagger.rank_all(val.placed, DEPTH)))
        tests.append(Outcomes.of(test.placed, tagger.rank_all(test.placed, DEPTH), traits_of(test.placed, rows.placed)))
        appendices += model.appendix(rows, test)
    if appendices:
        table = pl.DataFrame(appendices)
        about = replace(about, appendix=table.group_by(table.columns[0], maintain_order=True).mean().to_dicts())
    if config.refit:
        log.info("Training again on every row.")
        model = _prepare(config, data)
        fit(model, data, None, work.folder("refit"), epochs)

    if not is_chief():
        return
    parts = {
        "model": Learned.of(model),
        "val": Outcomes.joined(vals),
        "test": Outcomes.joined(tests),
        "profile": Profile.of(rows, data if config.refit else rows),
    }
    check_free(out, overwrite)
    save_run(out, about, data.landmarks, parts, _metrics(work.folder(f"fold-{config.folds}")))
    shutil.rmtree(work.path)


def _prepare(config: Config, rows: Dataset) -> Model:
    torch.manual_seed(config.seed)
    return model_class(config.model).prepare(config, rows)


class _Checkpoints:
    """The folder beside the run where they lie until it is saved. `job` tells whose they are."""

    def __init__(self, out: Path, job: str, resume: bool) -> None:
        self.path, self.job = out.resolve().with_name(f"{out.resolve().name}.partial"), job
        if not is_chief():
            return
        if not (self.path / "job").exists():
            if self.path.exists():
                raise InputError(f"{self.path}: this is in the way of the checkpoints; give another --out")
        elif not resume:
            log.info(f"Starting over; --resume would have carried on from {self.path}.")
            shutil.rmtree(self.path)
        elif (self.path / "job").read_text() != job:
            raise InputError(f"{self.path}: begun with other settings or data; repeat that command, or drop --resume")

    def folder(self, name: str) -> Path:
        if is_chief() and not self.path.exists():
            self.path.mkdir(parents=True)
            (self.path / "job").write_text(self.job)
        return self.path / name


def _metrics(folder: Path) -> str:
    """Lightning's logs, one for each time that the run was started, as a line an epoch."""
    paths = sorted(folder.glob("logs/*/metrics.csv"), key=lambda path: path.stat().st_mtime)
    table = (
        pl.concat([pl.read_csv(path, infer_schema=False) for path in paths], how="diagonal")
        .drop("step")
        .cast(pl.Float64)
    )
    return (
        table.group_by(pl.col("epoch").cast(pl.Int64) + 1, maintain_order=True)
        .last(ignore_nulls=True)
        .write_csv(float_precision=5)
    )
