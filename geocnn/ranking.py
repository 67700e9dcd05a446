"""A model's logits to each post's best landmarks, with probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from geocnn.features.ragged import kernel
from geocnn.models.base import Batch, Model, take

NONE = -1  # in place of a landmark, where a model has no more candidates
CELLS = 1 << 20  # logits at a time


@dataclass(frozen=True)
class Ranking:
    landmarks: np.ndarray  # [post, rank]: rows of the landmark list
    probabilities: np.ndarray

    @staticmethod
    def empty(top: int) -> "Ranking":
        return Ranking(np.empty((0, top), np.int32), np.empty((0, top), np.float32))

    @staticmethod
    def joined(parts: list["Ranking"]) -> "Ranking":
        return Ranking(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def logits_of(model: Model, batch: Batch) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    """Candidates and their logits, for a few posts at a time."""
    size = len(next(iter(batch.values())))
    step = int(np.clip(CELLS // model.candidates(batch).shape[1], 1, 1024))
    for start in range(0, size, step):
        part = take(batch, slice(start, start + step)) if size > step else batch
        with torch.no_grad():
            logits = model(part).cpu()
        yield model.candidates(part), logits


def rank(model: Model, batch: Batch, top: int, temperature: float = 1.0) -> Ranking:
    parts = []
    for candidates, logits in logits_of(model, batch):
        probabilities = torch.softmax(logits / temperature, dim=1).numpy()
        parts.append(Ranking(*_best(logits.numpy(), probabilities, candidates, top)))
    return Ranking.joined(parts)


@kernel
def _best(
    logits: np.ndarray, probabilities: np.ndarray, candidates: np.ndarray, top: int
) -> tuple[np.ndarray, np.ndarray]:
    """Several times as quick as torch.topk, and ties go to the earlier candidate whatever the batch."""
    landmarks, chances = np.full((len(logits), top), NONE, np.int32), np.zeros((len(logits), top), np.float32)
    best = np.empty(top, np.int64)
    for post in range(len(logits)):
        row, names = logits[post], candidates[post if len(candidates) > 1 else 0]
        filled, bar = 0, -np.inf
        for column in range(len(row)):
            if row[column] > bar and names[column] >= 0:
                filled = min(filled + 1, top)
                at = filled - 1
                while at and row[best[at - 1]] < row[column]:
                    best[at] = best[at - 1]
                    at -= 1
                best[at] = column
                if filled == top:
                    bar = row[best[-1]]
        for at in range(filled):
            landmarks[post, at], chances[post, at] = names[best[at]], probabilities[post, best[at]]
    return landmarks, chances
