"""The one Lightning harness, which trains every model."""

import logging
import signal
import warnings
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lightning.pytorch as lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException
from rich.console import Console
from rich.progress import Progress as Bar

from geocnn.data.dataset import Dataset
from geocnn.data.writing import replacing
from geocnn.models.base import Batch, Model, take
from geocnn.outcomes import DEPTH, Calibration
from geocnn.ranking import rank
from geocnn.training.optimizers import optimizers_of, word_tables
from geocnn.training.processes import is_chief

log = logging.getLogger(__name__)

AVERAGED_PER_EPOCH = 8  # after every step, it would touch every row of every table
MONITOR = "val_mrr"  # mean reciprocal rank: follows accuracy, but is steadier on a few hundred posts


class Harness(lightning.LightningModule):
    def __init__(self, model: Model, examples: Batch, val: Dataset | None) -> None:
        super().__init__()
        self.model, self.config, self.examples = model, model.config, examples
        # A running mean of the weights is what is scored and kept: it has less of the last batches' noise.
        self.averaged = deepcopy(model, {id(model.tables): model.tables}).requires_grad_(False)
        self.automatic_optimization = False  # there are two optimisers
        self.losses: list[torch.Tensor] = []
        if val:
            self.val, self.truth = model.encode(val.labelled), val.labelled["landmark"].to_numpy()

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return optimizers_of(self.model)

    def on_train_epoch_start(self) -> None:
        # An epoch depends only on the seed and its own number, so resuming is exact.
        torch.manual_seed(self.config.seed * 10_000 + self.current_epoch)
        self.batches = np.array_split(
            torch.randperm(len(self.examples["target"])).numpy(), int(self.trainer.num_training_batches)
        )

    def training_step(self, step: int) -> None:
        rows = self.batches[step]
        batch = take(self.examples, rows[self.global_rank % len(rows) :: self.trainer.world_size])
        loss = self.model.loss(batch)
        self.manual_backward(loss)
        optimizers = self.optimizers()
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            optimizer.step()
            optimizer.zero_grad()
        self.losses.append(loss.detach())
        self._average(step)
        if self.trainer.is_last_batch:  # Lightning's own averaging costs as much as a small step
            self.log("loss", torch.stack(self.losses).mean(), on_step=False, on_epoch=True, batch_size=1)
            self.losses.clear()

    @torch.no_grad()
    def _average(self, step: int) -> None:
        steps = len(self.batches)
        stride = -(-steps // AVERAGED_PER_EPOCH)
        if (steps - 1 - step) % stride == 0:
            share = stride / max(stride, min(self.config.averaging * steps, self.current_epoch * steps + step + 1))
            for mean, weight in zip(self.averaged.parameters(), self.model.parameters(), strict=True):
                mean.lerp_(weight, share)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "optimizer_states" not in checkpoint:  # the best epoch, from which nothing resumes
            checkpoint["state_dict"] = self.averaged.state_dict(prefix="averaged.")

    def validation_step(self, _: Any) -> None:
        hits = rank(self.averaged, self.val, DEPTH, Calibration()).landmarks == self.truth[:, None]
        scores = {"val_accuracy": hits[:, 0].mean(), MONITOR: (hits / np.arange(1, DEPTH + 1)).sum(axis=1).mean()}
        self.log_dict(scores, batch_size=len(hits))


class Progress(lightning.Callback):
    """A bar on a terminal, and a line an epoch in a log."""

    def __init__(self, shown: bool) -> None:
        console = Console(stderr=True)
        self.bar = Bar(
            console=console, transient=True, disable=not (console.is_terminal and shown), redirect_stdout=False
        )
        self.task, self.scores = self.bar.add_task(""), ""

    def on_train_epoch_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.bar.reset(
            self.task,
            total=trainer.num_training_batches,
            description=f"Epoch {trainer.current_epoch + 1}{self.scores}",
        )

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.advance(self.task)

    def on_train_epoch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        self.scores = "".join(f"  {name} {value:.3f}" for name, value in sorted(trainer.callback_metrics.items()))
        if self.bar.disable:
            log.info(f"Epoch {trainer.current_epoch + 1}{self.scores}")


class StraightToDisk(TorchCheckpointIO):
    """Lightning would first copy the whole checkpoint in memory."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(path) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch wraps the error of a full disk
                raise (error.__context__ or error) from None


def examples_of(model: Model, train: Dataset) -> Batch:
    """What `fit` trains on; nothing for a model that has learned all by counting."""
    return model.examples(train, _teach) if list(model.parameters()) else {}


def fit(model: Model, examples: Batch, val: Dataset | None, folder: Path, epochs: int) -> int:
    """Train, keep the epoch that is best on `val` (or the last, without any), and return its number.

    Checkpoints and logs go to `folder`; if a killed run left its own there, training carries on from them.
    """
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    # Unlike `save_last`, this one is written after every epoch, better or not.
    latest = ModelCheckpoint(folder, "latest", enable_version_counter=False, save_on_train_epoch_end=True)
    best = ModelCheckpoint(
        folder,
        "best",
        MONITOR,
        mode="max",
        save_weights_only=True,
        enable_version_counter=False,
        save_on_train_epoch_end=True,
    )
    stopping = EarlyStopping(MONITOR, mode="max", patience=model.config.patience, check_on_train_epoch_end=True)
    learns = bool(examples)
    progress, strategy = Progress(is_chief(model.config)), _strategy(model)
    rank_zero_only.rank = int(not is_chief(model.config))  # type: ignore[attr-defined]
    trainer = lightning.Trainer(
        accelerator="cuda" if torch.cuda.is_available() else "cpu",
        devices=model.config.devices if learns else 1,
        num_nodes=model.config.nodes if learns else 1,
        strategy=strategy,
        max_epochs=epochs,
        callbacks=[progress, *([stopping, best] if val else []), latest],
        plugins=[StraightToDisk(), *([LightningEnvironment()] if strategy == "auto" else [])],
        logger=CSVLogger(folder, name="logs"),
        num_sanity_val_steps=0,
        limit_val_batches=1 if val else 0,
        enable_progress_bar=False,
        enable_model_summary=False,
        inference_mode=False,
    )
    with warnings.catch_warnings(), progress.bar:
        warnings.filterwarnings("ignore", module="lightning")
        if not learns:
            if val:
                trainer.validate(Harness(model, {}, val), [0], verbose=False)
            model.cpu().eval()
            return 1
        harness = Harness(model.train(), examples, val)
        checkpoint = folder / "latest.ckpt"
        steps = range(-(-len(harness.examples["target"]) // model.config.batch_size))
        try:
            trainer.fit(harness, steps, [0], ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
        except SIGTERMException:  # which would end the process with status 0
            raise SystemExit(128 + signal.SIGTERM) from None
        if trainer.received_sigterm:  # after the last step
            raise SystemExit(128 + signal.SIGTERM)
    weights = harness.averaged.state_dict()
    if val and trainer.is_global_zero:
        kept = torch.load(folder / "best.ckpt", map_location="cpu", weights_only=True)
        weights, epochs = {name: kept["state_dict"][f"averaged.{name}"] for name in weights}, kept["epoch"] + 1
    model.load_state_dict(weights)
    model.cpu().eval()
    return trainer.strategy.broadcast(epochs)


def _strategy(model: Model) -> DDPStrategy | str:
    if model.config.devices * model.config.nodes == 1 or not list(model.parameters()):
        return "auto"
    # NCCL cannot add up the sparse gradients of a table of words.
    return DDPStrategy(process_group_backend="gloo" if word_tables(model) else None)


def _teach(part: Model, data: Dataset) -> None:
    with TemporaryDirectory() as folder:
        fit(part, examples_of(part, data), None, Path(folder), part.config.epochs)
