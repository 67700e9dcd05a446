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

CELLS = 1 << 20  # logits at a time, which a CPU's cache holds
GPU_SCALE = 8  # times as many, so that starting a kernel costs less than running it


@dataclass(frozen=True)
class Ranking:
    """The best landmarks of some posts."""

    landmarks: np.ndarray  # [post, rank]: rows of the landmark list, or NONE where the model has no more
    probabilities: np.ndarray
    elsewhere: np.ndarray  # [post]: the chance of being at no landmark

    def __getitem__(self, posts: np.ndarray) -> "Ranking":
        return Ranking(*(values[posts] for values in vars(self).values()))

    def head(self, top: int) -> "Ranking":
        """Only the first `top` ranks."""
        return Ranking(self.landmarks[:, :top].copy(), self.probabilities[:, :top], self.elsewhere)

    def best_of(self, answers: np.ndarray | None) -> "Ranking":
        """From a ranking of places, the best of the landmarks that are their `answers`. Cells add to `elsewhere`."""
        if answers is None:
            return self.head(1)
        named = np.append(answers, NONE)[self.landmarks]
        best = (named >= 0).argmax(axis=1)[:, None]
        landmarks, probabilities = (np.take_along_axis(each, best, axis=1) for each in (named, self.probabilities))
        elsewhere = self.elsewhere + (self.probabilities * (named == ELSEWHERE)).sum(axis=1)
        return Ranking(landmarks.clip(NONE), probabilities * (landmarks >= 0), elsewhere)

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
    step = scale * min(max(CELLS // model.candidates(batch).shape[1], 1), model.batch_posts)
    for start in range(0, size, step):
        part = take(batch, slice(start, start + step)) if size > step else batch
        with torch.no_grad():
            logits = model(part)
        candidates = model.candidates(part)
        if allowed is not None:
            barred = torch.from_numpy(np.where(candidates < 0, candidates != REST, ~allowed[candidates.clip(0)]))
            logits = logits.masked_fill(barred.to(logits.device), -torch.inf)
        yield candidates, logits


def probabilities_of(
    model: Model,
    candidates: np.ndarray,
    logits: torch.Tensor,
    calibration: Calibration,
    top: int,
    allowed: np.ndarray | None,
    answers: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Candidates that include the `top` landmarks, their probabilities, and the scores to order them by.

    Here and below, `answers` [place] has each one's row of the list, or ELSEWHERE for a cell. None means the same rows.
    """
    logits = logits.cpu()
    probabilities, scores = calibration.softmax(logits).numpy(), logits.numpy()
    if candidates[0, -1] == REST:
        candidates, probabilities = model.complete(
            candidates, probabilities.astype(np.float32, copy=False), top, allowed
        )
        scores = probabilities
    if answers is None:
        return candidates, probabilities, scores
    candidates = np.append(answers, [ELSEWHERE, NONE]).astype(np.int32)[candidates]
    elsewhere = (probabilities * (candidates == ELSEWHERE)).sum(axis=1, keepdims=True)
    probabilities, scores = probabilities * (candidates >= 0), np.where(candidates >= 0, scores, -np.inf)
    candidates = np.pad(candidates.clip(NONE), ((0, 0), (0, 1)), constant_values=ELSEWHERE)
    return candidates, np.hstack([probabilities, elsewhere]), np.hstack([scores, elsewhere])


def probability_of(
    model: Model,
    batch: Batch,
    landmarks: np.ndarray,
    calibration: Calibration,
    allowed: np.ndarray | None,
    answers: np.ndarray | None,
) -> np.ndarray:
    """The probability of one given landmark for each post."""
    found: list[float] = []
    for candidates, logits in logits_of(model, batch, allowed):
        candidates, probabilities, _ = probabilities_of(
            model, candidates, logits.double(), calibration, 1, allowed, answers
        )
        found += np.nansum(
            probabilities * (candidates == landmarks[len(found) :][: len(logits), None]), axis=1
        ).tolist()
    return np.array(found)


def rank(
    model: Model,
    batch: Batch,
    top: int,
    calibration: Calibration,
    allowed: np.ndarray | None = None,
    answers: np.ndarray | None = None,
) -> Ranking:
    """The `top` landmarks of each post, or of the `allowed` ones given that the posts are from one of those."""
    parts = []
    for candidates, logits in logits_of(model, batch, allowed):
        if not logits.is_cpu and allowed is None and top <= logits.shape[1] and (candidates >= 0).all():
            parts.append(rank_in_torch(logits, candidates, top, calibration))
            continue
        ranking = Ranking(*_best(*probabilities_of(model, candidates, logits, calibration, top, allowed, answers), top))
        if allowed is not None:  # of which the model may know none
            ranking.probabilities[ranking.landmarks[:, 0] == NONE] = 1 / allowed.sum()
        parts.append(ranking)
    return Ranking.joined(parts)


def all_probabilities(
    model: Model,
    batch: Batch,
    calibration: Calibration,
    allowed: np.ndarray,
    scope: np.ndarray | None,
    answers: np.ndarray | None,
) -> np.ndarray:
    """[post, landmark]: every probability, as `rank` gives it. `allowed` masks the list, and any `scope` the places."""
    parts = []
    for candidates, logits in logits_of(model, batch, scope):
        candidates, probabilities, _ = probabilities_of(
            model, candidates, logits, calibration, len(allowed), scope, answers
        )
        table = np.zeros((len(logits), len(allowed) - ELSEWHERE), np.float32)  # the sentinels count from its end
        np.put_along_axis(table, np.broadcast_to(candidates, probabilities.shape), probabilities, axis=1)
        table[np.isnan(probabilities[:, 0]), : len(allowed)] = allowed / allowed.sum()
        parts.append(table[:, : len(allowed)])
    return np.concatenate(parts)


def rank_in_torch(logits: torch.Tensor, candidates: np.ndarray, top: int, calibration: Calibration) -> Ranking:
    """For finite logits of landmarks alone, on any device, which only the answers leave."""
    best = logits.topk(top).indices
    names = torch.from_numpy(candidates).to(logits.device).expand_as(logits).gather(1, best).int()
    chances = calibration.softmax(logits).gather(1, best)
    return Ranking(names.cpu().numpy(), chances.cpu().numpy(), np.zeros(len(logits), np.float32))


@kernel
def _best(candidates: np.ndarray, probabilities: np.ndarray, scores: np.ndarray, top: int) -> tuple[np.ndarray, ...]:
    """The landmarks with the best scores and their probabilities [post, rank], and that of ELSEWHERE [post]."""
    landmarks, found = np.full((len(scores), top), NONE, np.int32), np.zeros((len(scores), top), np.float32)
    elsewhere, best, workspace = (
        np.zeros(len(scores), np.float32),
        np.empty(top, np.int32),
        top_k_workspace(scores.shape[1]),
    )
    for post in range(len(scores)):
        places = candidates[post if len(candidates) > 1 else 0]
        real = len(places)
        while real and places[real - 1] < 0:  # the sentinels come last
            real -= 1
            elsewhere[post] += probabilities[post, real] if places[real] == ELSEWHERE else 0
        for at in range(top_k(scores[post, :real], -np.inf, best, workspace)):
            landmarks[post, at], found[post, at] = places[best[at]], probabilities[post, best[at]]
    return landmarks, found, elsewhere
