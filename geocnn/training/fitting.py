"""Running the harness: devices, checkpoints and progress."""

import logging
import signal
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import lightning.pytorch as lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from rich.console import Console
from rich.progress import Progress as Bar

from geocnn.data.dataset import Dataset
from geocnn.io.writing import replacing
from geocnn.models.base import Batch, Model
from geocnn.training.harness import Harness, Scores, Validation
from geocnn.training.optimizers import word_tables
from geocnn.training.processes import is_chief

log = logging.getLogger(__name__)


def examples_of(model: Model, train: Dataset) -> Batch:
    """What `fit` trains on; nothing for a model that has learned all by counting."""
    return model.examples(train, _fit_part) if list(model.parameters()) else {}


def fit(model: Model, examples: Batch, val: Dataset | None, epochs: int, folder: Path | None = None) -> list[Scores]:
    """Train, keep the epoch that is best on `val` (or the last, without any), and return the scores of each.

    With a `folder`, each epoch leaves a checkpoint there, and training carries on from one that it finds.
    """
    validation = Validation(model, val) if val else None
    if not examples:
        return [validation.scores(model.eval()) if validation else {}]
    harness, progress = Harness(model.train(), examples, validation), Progress(is_chief(model.config))
    checkpoint = folder / "latest.ckpt" if folder and (folder / "latest.ckpt").exists() else None
    count = len(examples["target"])
    steps = range(min(count, max(model.config.min_steps, -(-count // model.config.batch_size))))
    with warnings.catch_warnings(), progress.bar, suppress(SIGTERMException):
        warnings.filterwarnings("ignore", module="lightning")
        trainer = _trainer(model, epochs, folder, progress)
        trainer.fit(harness, steps, ckpt_path=checkpoint, weights_only=True)
    if trainer.received_sigterm:  # Lightning would end the process with status 0
        raise SystemExit(128 + signal.SIGTERM)
    model.load_state_dict(harness.best or harness.averaged.state_dict())
    model.cpu().eval()
    return harness.history


def _fit_part(part: Model, data: Dataset) -> None:
    fit(part, examples_of(part, data), None, part.config.epochs)


def _trainer(model: Model, epochs: int, folder: Path | None, progress: "Progress") -> lightning.Trainer:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    config, is_alone = model.config, model.config.devices * model.config.nodes == 1
    saving = (
        [ModelCheckpoint(folder, "latest", enable_version_counter=False, save_on_train_epoch_end=True)]
        if folder
        else []
    )
    return lightning.Trainer(
        accelerator="cuda" if torch.cuda.is_available() else "cpu",
        devices=config.devices,
        num_nodes=config.nodes,
        # NCCL cannot add up the sparse gradients of a table of words.
        strategy="auto" if is_alone else DDPStrategy(process_group_backend="gloo" if word_tables(model) else None),
        plugins=[StraightToDisk(), *[LightningEnvironment()] * is_alone],  # alone, whatever a scheduler says
        max_epochs=epochs,
        callbacks=[progress, *saving],
        enable_checkpointing=bool(folder),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


class Progress(lightning.Callback):
    """A bar on a terminal, and a line an epoch in a log."""

    def __init__(self, shown: bool) -> None:
        console = Console(stderr=True)
        self.bar = Bar(
            console=console, transient=True, disable=not (console.is_terminal and shown), redirect_stdout=False
        )
        self.task, self.scores, self.is_news = self.bar.add_task(""), "", False

    def on_train_epoch_start(self, trainer: lightning.Trainer, harness: Any) -> None:
        self._log(harness.history)
        description = f"Epoch {trainer.current_epoch + 1}{self.scores}"
        self.bar.reset(self.task, total=trainer.num_training_batches, description=description)

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.advance(self.task)
        self.is_news = True

    def on_train_end(self, trainer: lightning.Trainer, harness: Any) -> None:
        self._log(harness.history)

    def _log(self, history: list[Scores]) -> None:
        if self.is_news:
            self.scores = "".join(f"  {name} {value:.3f}" for name, value in history[-1].items())
            if self.bar.disable:
                log.info(f"Epoch {len(history)}{self.scores}")


class StraightToDisk(TorchCheckpointIO):
    """Lightning would first copy the whole checkpoint in memory."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(path) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch wraps the error of a full disk
                raise (error.__context__ or error) from None
