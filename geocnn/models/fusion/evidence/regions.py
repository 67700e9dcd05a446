"""Which part of the map a post's words belong to, which is what can be told of a stranger.

Whole-post n-grams learn users by heart. Here each user has one vote a word, spread over the regions where they wrote
it and smoothed over the map. An @handle also stands for its owner's places. With a context, the words of the user's
other rows count too.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch.nn.functional import embedding_bag

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import NO_TIME, seconds_of
from geocnn.kernels.hashing import KeyIndex, keys_of
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Features, Shortlist
from geocnn.sentinels import ELSEWHERE
from geocnn.text.tokens import Tokens, tokenize

SPLITS = 5  # the map is halved so many times
SMOOTHING_USERS = 3  # users' worth of the overall shares, added to each word's


@dataclass(frozen=True, eq=False)
class RegionEvidence(EvidenceSource):
    reads_context = True

    centres: np.ndarray  # [region, 3], in the graph's xyz
    region: np.ndarray  # [place]: its nearest centre
    words: KeyIndex
    lifts: np.ndarray  # [word, region]: the log of its share there over everybody's, weighted by how far they differ

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        visited = history.graph.venue_xyz[history.visits.place[history.visits.place >= 0]]
        centres = np.unique([part.mean(axis=0) for part in _halved(visited, SPLITS)], axis=0)
        region = _regions(history.graph.venue_xyz, centres)
        return cls(centres, region, **_learn(_uses(data.with_targets), centres, region))

    def refit(self, holdout: Holdout, history: History) -> Self:
        uses = holdout.training.once(_train_uses)
        return replace(self, **_learn(uses.filter(np.isin(uses["post"], holdout.known)), self.centres, self.region))

    def update(self, data: Dataset, history: History) -> Self:
        return replace(self, region=_regions(history.graph.venue_xyz, self.centres))

    def features(self, query: Query, shortlist: Shortlist) -> Features:
        scores = self._scores(query.tokens)
        others, rows = self._of_other_rows(query, scores)
        cells = self.region.take(shortlist.places) + scores.shape[1] * np.arange(len(scores))[:, None]
        is_landmark = shortlist.places >= 0
        return {
            "lift": lambda: np.arcsinh(scores.take(cells)) * is_landmark,
            "other_rows_lift": lambda: np.arcsinh(others.take(cells) / np.sqrt(rows + 1)[:, None]) * is_landmark,
            "log_other_rows": lambda: np.log1p(rows),
        }

    def _scores(self, tokens: Tokens) -> np.ndarray:
        """[text, region]: the sum of its distinct words' lifts."""
        words = Sparse.containing(tokens.keys.with_values(self.words.find(tokens.keys.values)), len(self.words)).columns
        numbers, offsets = torch.from_numpy(words.values).long(), torch.from_numpy(words.offsets[:-1])
        return embedding_bag(numbers, torch.from_numpy(self.lifts), offsets, mode="sum").numpy()

    def _of_other_rows(self, query: Query, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the scores [post, region] of the user's other rows in the context, and their number [post]."""
        if not query.context:
            return np.zeros_like(scores), np.zeros(len(scores), np.float32)
        users, order, totals = query.context.once(self._running_totals)
        user, time = users.find(keys_of(query.posts["user_id"])).astype(np.int64), query.visits.time
        start, end = np.searchsorted(order, _order(user, NO_TIME)), np.searchsorted(order, _order(user + 1, NO_TIME))
        # Rows of the post's own second are left out, and with them the post itself.
        first, last = (np.searchsorted(order, _order(user, time), side) for side in ("left", "right"))
        last = end if query.is_past else last
        sums = totals[first] - totals[start] + totals[end] - totals[last]
        return sums.astype(np.float32), (first - start + end - last).astype(np.float32)

    def _running_totals(self, context: Context) -> tuple[KeyIndex, np.ndarray, np.ndarray]:
        """The context's users; its rows as numbers, sorted by user and time; and the sum of the scores before each."""
        posts = context.posts.drop_nulls("user_id")
        users = KeyIndex.of(authors := keys_of(posts["user_id"]))
        order = _order(users.find(authors).astype(np.int64), seconds_of(posts))
        rows = np.argsort(order, kind="stable")
        scores = self._scores(tokenize(posts["text"]))[rows]
        return users, order[rows], np.pad(scores.cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))


def _order(user: np.ndarray, time: np.ndarray | int) -> np.ndarray:
    return (user << 36) + np.clip(time, -(2**34), 2**34)


def _halved(xyz: np.ndarray, times: int) -> list[np.ndarray]:
    """The points in parts of equal size, each cut across its longest side."""
    if not times or len(xyz) < 2:
        return [xyz]
    halves = np.array_split(xyz[np.argsort(xyz[:, xyz.std(axis=0).argmax()], kind="stable")], 2)
    return [part for half in halves for part in _halved(half, times - 1)]


def _regions(xyz: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.pad(np.linalg.norm(xyz[:, None] - centres, axis=2).argmin(axis=1), (0, -ELSEWHERE))


def _train_uses(training: TrainingSet) -> pl.DataFrame:
    return _uses(training.posts)


def _uses(posts: pl.DataFrame) -> pl.DataFrame:
    """A row for each word of each post at a landmark, and one for its author's handle, which `is_own`."""
    words, handles = tokenize(posts["text"]).keys, tokenize("@" + posts["user_id"]).keys.head(1)
    authors = posts.select("landmark", user=keys_of(posts["user_id"].fill_null(posts["id"]))).with_row_index("post")
    parts = (authors[keys.rows].with_columns(word=keys.values, is_own=keys is handles) for keys in (words, handles))
    return pl.concat(parts).filter(pl.col("landmark") >= 0)


def _learn(uses: pl.DataFrame, centres: np.ndarray, region: np.ndarray) -> dict[str, Any]:
    uses = uses.with_columns(
        vote=1 / pl.len().over("word", "user") * pl.when("is_own").then(SMOOTHING_USERS).otherwise(1)
    )
    uses = uses.filter(pl.sum("vote").over("word") > 1.5)  # one person's word is theirs, not a region's
    words = KeyIndex.of(uses["word"].to_numpy())
    votes = np.zeros((len(words) + 1, len(centres)))
    np.add.at(
        votes, (words.find(uses["word"].to_numpy()), region[uses["landmark"].to_numpy()]), uses["vote"].to_numpy()
    )

    # Smooth over about the distance between neighbouring regions.
    metres = np.linalg.norm(centres[:, None] - centres, axis=2)
    reach = np.median(np.sort(metres, axis=1)[:, :2].max(axis=1)) + 1
    closeness = 1 / (1 + (metres / reach) ** 2) ** 2
    votes = votes @ (closeness / closeness.sum(axis=1, keepdims=True))
    overall = (votes.sum(axis=0) + 1e-9) / (votes.sum() + 1e-9)
    shares = (votes + SMOOTHING_USERS * overall) / (votes.sum(axis=1, keepdims=True) + SMOOTHING_USERS)
    lifts = np.log(shares / overall)
    departure = (shares * lifts).sum(axis=1, keepdims=True).clip(0)
    return {"words": words, "lifts": (lifts * np.sqrt(departure)).astype(np.float32)}
