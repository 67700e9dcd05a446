"""A whole run: read, fit, calibrate, score and save."""

import logging
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import torch

from geocnn.config import Config
from geocnn.data.dataset import Dataset, load_dataset
from geocnn.data.leaks import leaking_fields
from geocnn.errors import InputError
from geocnn.geotagger import Geotagger, Learned
from geocnn.models import Model, model_class
from geocnn.outcomes import Calibration, Outcomes
from geocnn.precision import Period
from geocnn.profile import Profile, traits_of
from geocnn.run_folder import About, check_free, reserved, save_run
from geocnn.training.backtest import backtest
from geocnn.training.calibration import calibrate
from geocnn.training.harness import examples_of, fit
from geocnn.training.processes import check_rereadable, fair_threads, is_chief

log = logging.getLogger(__name__)


def train(config: Config, name: str, out: Path, *, resume: bool = False, overwrite: bool = False) -> None:
    """Train the config called `name`, and save the run as the folder `out`.

    Over several folds, the scores are those of all folds' test rows, and the model is the last fold's.
    """
    model_class(config.model)
    check_rereadable(config)
    with reserved(out, overwrite) if is_chief(config) else nullcontext(), fair_threads():
        data = load_dataset(config)
        fingerprint = data.fingerprint()
        job = f"{zlib.crc32(repr(config).encode())} {fingerprint}"
        work = _Checkpoints(out, job, resume, is_chief(config))
        about = About(name, config, data.timezone, Calibration(), config.epochs, fingerprint, Period(), [*data.piles])
        about, parts = _train(about, data, work)
        if is_chief(config):
            check_free(out, overwrite)
            save_run(out, about, data.landmarks, parts, _metrics(work.folder(f"fold-{config.folds}")))
            shutil.rmtree(work.path)


def _train(about: About, data: Dataset, work: "_Checkpoints") -> tuple[About, dict[str, Any]]:
    vals, tests, appendices, config = [], [], [], about.config
    for number, fold in enumerate(data.folds(config), 1):
        fields = [field for field in ("source", "user_location") if field not in config.ignore]
        leaks = leaking_fields(fold.part("train").labelled, data.landmarks, fields)
        config = replace(config, ignore=(*config.ignore, *leaks))  # type: ignore[arg-type]
        rows, val, test = (fold.as_modelled(config).part(part) for part in ("train", "val", "test"))
        tagger = _learn(replace(about, config=config), rows, val, work.folder(f"fold-{number}"))
        vals.append(tagger.score(val.placed, {}))
        tests.append(tagger.score(test.placed, traits_of(test.placed, rows.placed)))
        appendices += tagger.model.appendix(rows, test)
    parts: dict[str, Any] = {"val": Outcomes.joined(vals), "test": Outcomes.joined(tests)}
    if config.refit:
        log.info("Training again on every row; --no-refit would skip this.")
        if config.folds == 1:
            parts |= {
                "scored": Learned.of(tagger.model),
                "scored_held_out": tagger.held_out,
                "scored_period": tagger.about.period,
            }
        data = data.as_modelled(config)
        tagger = _learn(tagger.about, data, None, work.folder("refit"))
    about = tagger.about
    if appendices:
        table = pl.DataFrame(appendices)
        about = replace(about, appendix=table.group_by(table.columns[0], maintain_order=True).mean().to_dicts())
    profile = Profile.of(rows, data if config.refit else rows)
    return about, parts | {"model": Learned.of(tagger.model), "held_out": tagger.held_out, "profile": profile}


def _learn(about: About, rows: Dataset, val: Dataset | None, folder: Path) -> Geotagger:
    """Fit a model to `rows`. `val` chooses its epochs and calibration; without any, it keeps those of `about`."""
    model = _prepare(about.config, rows)
    examples = examples_of(model, rows)
    epochs = fit(model, examples, val, folder, about.epochs)
    calibration = calibrate(model, val) if val else about.calibration
    about = replace(about, epochs=epochs, calibration=calibration, period=Period.of(rows.placed))

    def train_on(part: Dataset) -> Model:
        with quiet():
            other = _prepare(about.config, part)
            fit(other, examples_of(other, part), None, folder / "backtest", epochs)
        return other

    tagger = Geotagger(model, rows.landmarks, about)
    return Geotagger(model, rows.landmarks, about, backtest(tagger, examples, rows, train_on))


@contextmanager
def quiet() -> Iterator[None]:
    logger = logging.getLogger("geocnn")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _prepare(config: Config, rows: Dataset) -> Model:
    torch.manual_seed(config.seed)
    return model_class(config.model).prepare(config, rows)


class _Checkpoints:
    """The folder beside the run where they lie until it is saved. `job` tells whose they are."""

    def __init__(self, out: Path, job: str, resume: bool, is_chief: bool) -> None:
        self.path, self.job = out.resolve().with_name(f"{out.resolve().name}.partial"), job
        self.is_chief = is_chief
        if not is_chief:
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
        if self.is_chief and not self.path.exists():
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
