"""A model's logits to each post's best landmarks, with probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from geocnn.data.dataset import AWAY
from geocnn.features.compiled import kernel
from geocnn.features.top import room_for, top_columns, top_of
from geocnn.models.base import NONE, REST, Batch, Model, take
from geocnn.outcomes import DEPTH, Calibration

CELLS, POSTS = 1 << 20, 2048  # at a time, which a CPU's cache holds
GPU_SCALE = 8  # times as many, so that starting a kernel costs less than running it


@dataclass(frozen=True)
class Ranking:
    landmarks: np.ndarray  # [post, rank]: rows of the landmark list, or NONE where the model has no more
    probabilities: np.ndarray
    elsewhere: np.ndarray  # [post]: the chance of being at no landmark

    def head(self, top: int) -> "Ranking":
        return Ranking(self.landmarks[:, :top].copy(), self.probabilities[:, :top], self.elsewhere)

    @staticmethod
    def empty(top: int) -> "Ranking":
        return Ranking(np.empty((0, top), np.int32), np.empty((0, top), np.float32), np.empty(0, np.float32))

    @staticmethod
    def joined(parts: list["Ranking"]) -> "Ranking":
        if len(parts) == 1:
            return parts[0]
        return Ranking(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def logits_of(
    model: Model, batch: Batch, allowed: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    """Candidates and their logits, which stay on the model's device, for a few posts at a time."""
    size, scale = len(next(iter(batch.values()))), 1 if model.device.type == "cpu" else GPU_SCALE
    step = scale * min(max(CELLS // model.candidates(batch).shape[1], 1), POSTS)
    for start in range(0, size, step):
        part = take(batch, slice(start, start + step)) if size > step else batch
        with torch.no_grad():
            logits = model(part)
        candidates = model.candidates(part)
        if allowed is not None:
            barred = torch.from_numpy((candidates < 0) | ~allowed[candidates.clip(0)])
            logits = logits.masked_fill(barred.to(logits.device), -torch.inf)
        yield candidates, logits


def softmax(logits: torch.Tensor, calibration: Calibration) -> torch.Tensor:
    scaled = logits / calibration.temperature
    if calibration.lead:
        depth = min(DEPTH, logits.shape[1])
        first = torch.from_numpy(top_columns(logits.numpy(), depth)).long() if logits.is_cpu else logits.topk(depth)[1]
        leads = calibration.lead * (DEPTH / torch.arange(1, depth + 1).to(scaled)).log()
        scaled.scatter_add_(1, first.clamp(0), leads * (first >= 0))
    return torch.softmax(scaled, dim=1)


def chance_of(
    model: Model, batch: Batch, landmarks: np.ndarray, calibration: Calibration, allowed: np.ndarray | None
) -> np.ndarray:
    """The probability of one given landmark for each post."""
    chances: list[float] = []
    for candidates, logits in logits_of(model, batch, allowed):
        asked = candidates == landmarks[len(chances) :][: len(logits), None]
        chances += np.nansum(softmax(logits.cpu().double(), calibration).numpy() * asked, axis=1).tolist()
    return np.array(chances)


def rank(
    model: Model,
    batch: Batch,
    top: int,
    calibration: Calibration,
    allowed: np.ndarray | None = None,
    landmarks: int = 1,
) -> Ranking:
    """Rank a list of `landmarks`, or just the `allowed` ones, given that the posts are from one of those."""
    parts = []
    for candidates, logits in logits_of(model, batch, allowed):
        if not logits.is_cpu and allowed is None and top <= logits.shape[1] and (candidates >= 0).all():
            parts.append(rank_in_torch(logits, candidates, top, calibration))
            continue
        logits = logits.cpu()
        probabilities = softmax(logits, calibration).numpy()
        names, chances, away, rest = _best(logits.numpy(), probabilities, candidates, top)
        # What a shortlist leaves over is shared evenly by all, which keeps both the order and the sum.
        parts.append(
            Ranking(names, chances + rest[:, None] / (landmarks if allowed is None else int(allowed.sum())), away)
        )
    return Ranking.joined(parts)


def rank_in_torch(logits: torch.Tensor, candidates: np.ndarray, top: int, calibration: Calibration) -> Ranking:
    """For finite logits of landmarks alone, on any device, which only the answers leave."""
    best = logits.topk(top).indices
    names = torch.from_numpy(candidates).to(logits.device).expand_as(logits).gather(1, best).int()
    chances = softmax(logits, calibration).gather(1, best)
    return Ranking(names.cpu().numpy(), chances.cpu().numpy(), np.zeros(len(logits), np.float32))


@kernel
def _best(logits: np.ndarray, probabilities: np.ndarray, candidates: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    landmarks, chances = np.full((len(logits), top), NONE, np.int32), np.zeros((len(logits), top), np.float32)
    away, rest = np.zeros(len(logits), np.float32), np.zeros(len(logits), np.float32)
    best, room = np.empty(top, np.int32), room_for(logits.shape[1])
    for post in range(len(logits)):
        names = candidates[post if len(candidates) > 1 else 0]
        real = len(names)
        while real and names[real - 1] < 0:
            real -= 1
            away[post] += probabilities[post, real] if names[real] == AWAY else 0
            rest[post] += probabilities[post, real] if names[real] == REST else 0
        filled = top_of(logits[post, :real], -np.inf, best, room)
        for at in range(filled):
            landmarks[post, at], chances[post, at] = names[best[at]], probabilities[post, best[at]]
        if not filled:  # confined to landmarks of which the model knows nothing
            away[post], rest[post] = 0, 1
    return landmarks, chances, away, rest
