"""The one Lightning module, which takes every model through its epochs."""

import logging
from copy import deepcopy
from typing import Any

import lightning.pytorch as lightning
import numpy as np
import torch

from geocnn.config import DEPTH, Config
from geocnn.data.dataset import Dataset
from geocnn.inference.calibration import Calibration
from geocnn.inference.ranking import rank
from geocnn.models.base import Batch, Model, take
from geocnn.training.optimizers import optimizers_of

log = logging.getLogger(__name__)

AVERAGED_PER_EPOCH = 8  # after every step, it would touch every row of every table
Scores = dict[str, float]


class Validation:
    """Scores a model on the val rows, which are encoded once."""

    def __init__(self, model: Model, val: Dataset) -> None:
        self.batch, self.truth = model.encode(val.labelled), val.labelled["landmark"].to_numpy()

    def scores(self, model: Model) -> Scores:
        """Accuracy, and the mean reciprocal rank, which follows it but is steadier on a few hundred posts."""
        hits = rank(model, self.batch, DEPTH, Calibration()).landmarks == self.truth[:, None]
        reciprocal_ranks = (hits / np.arange(1, DEPTH + 1)).sum(axis=1)
        return {"val_accuracy": float(hits[:, 0].mean()), "val_mrr": float(reciprocal_ranks.mean())}


class Harness(lightning.LightningModule):
    """Trains a model on its examples, and keeps in memory the weights of the epoch with the best val score."""

    def __init__(self, model: Model, examples: Batch, validation: Validation | None) -> None:
        super().__init__()
        self.model, self.config, self.examples, self.validation = model, model.config, examples, validation
        # A running mean of the weights is what is scored and kept: it has less of the last batches' noise.
        self.averaged = deepcopy(model, {id(model.tables): model.tables}).requires_grad_(False)
        self.automatic_optimization = False  # there are two optimisers
        self.losses: list[torch.Tensor] = []
        self.history: list[Scores] = []  # of each epoch
        self.best: dict[str, torch.Tensor] = {}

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

    @torch.no_grad()
    def _average(self, step: int) -> None:
        steps = len(self.batches)
        stride = -(-steps // AVERAGED_PER_EPOCH)
        if (steps - 1 - step) % stride == 0:
            share = stride / max(stride, min(self.config.averaging * steps, self.current_epoch * steps + step + 1))
            for mean, weight in zip(self.averaged.parameters(), self.model.parameters(), strict=True):
                mean.lerp_(weight, share)

    def on_train_epoch_end(self) -> None:
        scores = {"loss": float(torch.stack(self.losses).mean())}
        self.losses.clear()
        if self.validation:
            scores |= self.validation.scores(self.averaged.eval())
        self.history.append(self.trainer.strategy.broadcast(scores))  # all processes must stop together
        if self.validation and best_epoch(self.history, self.config) == len(self.history):
            self.best = {name: weight.to("cpu", copy=True) for name, weight in self.averaged.state_dict().items()}
        self._stop_if_stale()

    def on_train_start(self) -> None:
        self._stop_if_stale()  # as a resumed run may be

    def _stop_if_stale(self) -> None:
        if self.history and len(self.history) - best_epoch(self.history, self.config) >= self.config.patience:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"history": self.history, "best": self.best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history, self.best = checkpoint["history"], checkpoint["best"]


def best_epoch(history: list[Scores], config: Config) -> int:
    """From 1: of the epochs that may be kept, the first with the best val score or, without any, the last."""
    first = min(config.min_epochs, len(history))
    return first + int(np.argmax([scores.get("val_mrr", epoch) for epoch, scores in enumerate(history[first - 1 :])]))
