"""A model's logits to each post's best landmarks, with probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from geocnn.inference.calibration import Calibration
from geocnn.kernels.compiler import kernel
from geocnn.kernels.top_k import top_k, top_k_workspace
from geocnn.models.base import Batch, Model, take
from geocnn.sentinels import ELSEWHERE, NONE, REST

CELLS, POSTS = 1 << 20, 2048  # at a time, which a CPU's cache holds
GPU_SCALE = 8  # times as many, so that starting a kernel costs less than running it


@dataclass(frozen=True)
class Ranking:
    """The best landmarks of some posts."""

    landmarks: np.ndarray  # [post, rank]: rows of the landmark list, or NONE where the model has no more
    probabilities: np.ndarray
    elsewhere: np.ndarray  # [post]: the chance of being at no landmark

    def head(self, top: int) -> "Ranking":
        """Only the first `top` ranks."""
        return Ranking(self.landmarks[:, :top].copy(), self.probabilities[:, :top], self.elsewhere)

    @staticmethod
    def empty(top: int) -> "Ranking":
        return Ranking(np.empty((0, top), np.int32), np.empty((0, top), np.float32), np.empty(0, np.float32))

    @staticmethod
    def joined(parts: list["Ranking"]) -> "Ranking":
        """The posts of each part after those of the one before."""
        if len(parts) == 1:
            return parts[0]
        return Ranking(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def logits_of(
    model: Model, batch: Batch, allowed: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    """Candidates [post or 1, slot] and logits [post, slot], a few posts at a time. Logits stay on the device."""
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


def probability_of(
    model: Model, batch: Batch, landmarks: np.ndarray, calibration: Calibration, allowed: np.ndarray | None
) -> np.ndarray:
    """The probability of one given landmark for each post."""
    chances: list[float] = []
    for candidates, logits in logits_of(model, batch, allowed):
        asked = candidates == landmarks[len(chances) :][: len(logits), None]
        chances += np.nansum(calibration.softmax(logits.cpu().double()).numpy() * asked, axis=1).tolist()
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
        probabilities = calibration.softmax(logits).numpy()
        names, chances, away, rest = _best(logits.numpy(), probabilities, candidates, top)
        # What a shortlist leaves over is shared evenly by all, which keeps both the order and the sum.
        parts.append(
            Ranking(names, chances + rest[:, None] / (landmarks if allowed is None else int(allowed.sum())), away)
        )
    return Ranking.joined(parts)


def all_probabilities(model: Model, batch: Batch, calibration: Calibration, allowed: np.ndarray) -> np.ndarray:
    """[post, landmark]: every landmark's probability, as `rank` gives it. `allowed` is a mask over the whole list."""
    parts = []
    for candidates, logits in logits_of(model, batch, None if allowed.all() else allowed):
        probabilities = calibration.softmax(logits.cpu()).nan_to_num(0).numpy()
        table = np.zeros((len(logits), len(allowed) - REST), np.float32)  # the sentinels count from its end
        np.put_along_axis(table, np.broadcast_to(candidates, probabilities.shape), probabilities, axis=1)
        rest = np.where(probabilities.any(axis=1), table[:, REST], 1)
        parts.append(table[:, : len(allowed)] + rest[:, None] * allowed / np.float32(allowed.sum()))
    return np.concatenate(parts)


def rank_in_torch(logits: torch.Tensor, candidates: np.ndarray, top: int, calibration: Calibration) -> Ranking:
    """For finite logits of landmarks alone, on any device, which only the answers leave."""
    best = logits.topk(top).indices
    names = torch.from_numpy(candidates).to(logits.device).expand_as(logits).gather(1, best).int()
    chances = calibration.softmax(logits).gather(1, best)
    return Ranking(names.cpu().numpy(), chances.cpu().numpy(), np.zeros(len(logits), np.float32))


@kernel
def _best(logits: np.ndarray, probabilities: np.ndarray, candidates: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    """The best landmarks and their probabilities [post, rank], and the probabilities of ELSEWHERE and REST [post]."""
    landmarks, chances = np.full((len(logits), top), NONE, np.int32), np.zeros((len(logits), top), np.float32)
    away, rest = np.zeros(len(logits), np.float32), np.zeros(len(logits), np.float32)
    best, workspace = np.empty(top, np.int32), top_k_workspace(logits.shape[1])
    for post in range(len(logits)):
        names = candidates[post if len(candidates) > 1 else 0]
        real = len(names)
        while real and names[real - 1] < 0:
            real -= 1
            away[post] += probabilities[post, real] if names[real] == ELSEWHERE else 0
            rest[post] += probabilities[post, real] if names[real] == REST else 0
        filled = top_k(logits[post, :real], -np.inf, best, workspace)
        for at in range(filled):
            landmarks[post, at], chances[post, at] = names[best[at]], probabilities[post, best[at]]
        if not filled:  # confined to landmarks of which the model knows nothing
            away[post], rest[post] = 0, 1
    return landmarks, chances, away, rest
