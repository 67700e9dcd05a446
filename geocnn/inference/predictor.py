"""A trained model with all that it takes to rank canonical posts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import polars as pl
import torch

from geocnn.data.dataset import Dataset, as_modelled
from geocnn.data.fields import Period, groups_of
from geocnn.data.labels import label_each
from geocnn.data.piles import Pile
from geocnn.inference.calibration import Calibration
from geocnn.inference.precision import HeldOut
from geocnn.inference.ranking import Ranking, all_probabilities, probability_of, rank
from geocnn.inference.reasons import reasons
from geocnn.models.base import Batch, Model
from geocnn.threads import threaded_map

Result = TypeVar("Result")


@dataclass(frozen=True)
class Predictor:
    """Where a method takes `allowed`, a mask over the landmarks, the posts are taken to be from one of those."""

    model: Model
    landmarks: pl.DataFrame
    calibration: Calibration = field(default_factory=Calibration)
    period: Period = field(default_factory=Period)  # of the posts that the model was trained on
    held_out: HeldOut = field(default_factory=HeldOut.empty)
    piles: Sequence[Pile] = ()

    def rank(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """The `top` landmarks of each post."""
        if posts.is_empty():
            return Ranking.empty(top)
        return rank(self.model, self._encode(posts, allowed), top, self.calibration, allowed)

    def rank_all(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """The same, on every core."""
        parts = on_every_core(lambda chunk: self.rank(chunk, top, allowed), [posts], self.model.chunk_size)
        return Ranking.joined([Ranking.empty(top), *parts])

    def probabilities(self, posts: pl.DataFrame, allowed: np.ndarray | None = None) -> np.ndarray:
        """[post, landmark], for at least one post. A row adds up to 1, less the probability of ELSEWHERE."""
        mask = np.ones(self.landmarks.height, bool) if allowed is None else allowed
        return all_probabilities(self.model, self._encode(posts, allowed), self.calibration, mask)

    def reasons(
        self, posts: pl.DataFrame, ranking: Ranking, most: int, allowed: np.ndarray | None = None
    ) -> pl.DataFrame:
        """The `most` telling words and fields for each post's first answer: row, kind, reason and weight."""

        def probability(altered: pl.DataFrame, landmarks: np.ndarray) -> np.ndarray:
            if altered.is_empty():
                return np.empty(0)
            return probability_of(self.model, self._encode(altered, allowed), landmarks, self.calibration, allowed)

        return reasons(as_modelled(posts, self.model.config), ranking.landmarks[:, 0], probability, most)

    def supported(self, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None = None) -> np.ndarray:
        """[post]: the highest precision at which its first answer may be given."""
        # A scope raises probabilities on a premise that no held-out post has tested, so they are judged without it.
        whole = ranking if allowed is None else self.rank(posts, 1)
        supported = self.held_out.supported(whole.probabilities[:, 0], *self._kinds(posts))
        return supported * (whole.landmarks[:, 0] == ranking.landmarks[:, 0])

    def trial(self, posts: pl.DataFrame) -> HeldOut:
        """The first answers to posts of known `landmark` that the model has not learned from."""
        ranking = self.rank_all(posts, 1)
        right = ranking.landmarks[:, 0] == posts["landmark"].to_numpy()
        return HeldOut(ranking.probabilities[:, 0], right, *self._kinds(posts), groups_of(posts))

    def with_context(self, posts: pl.DataFrame, is_past: bool) -> "Predictor":
        """With an input's rows as evidence for each other: all of them or, if `is_past`, the earlier ones."""
        config = self.model.config
        # Without a time, a post cannot be told from a copy of it, whose geotag would then be its own.
        posts = posts.filter(pl.col("created_at").is_not_null() | pl.struct("user_id", "text").is_unique())
        labelled = label_each(posts, self.landmarks, config, self.piles).filter(~pl.col("is_repost"))
        rows = Dataset(as_modelled(labelled, config), self.landmarks, "UTC")
        return replace(self, model=self.model.with_context(rows, is_past))

    def _kinds(self, posts: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        posts = as_modelled(posts, self.model.config)
        return ~self.model.knows_users(posts), self.period.days_outside(posts)

    def _encode(self, posts: pl.DataFrame, allowed: np.ndarray | None) -> Batch:
        posts = as_modelled(posts, self.model.config)
        return self.model.encode(posts) if allowed is None else self.model.encode_within(posts, allowed)


def on_every_core(
    work: Callable[[pl.DataFrame], Result], tables: Iterable[pl.DataFrame], size: int
) -> Iterator[Result]:
    """`work` of each `size` rows of the tables, in order. The first, often the only one, is done on the spot."""
    chunks = (chunk for table in tables for chunk in table.iter_slices(max(1, size)))
    yield from map(work, islice(chunks, 1))
    if (second := next(chunks, None)) is not None:
        threads = torch.get_num_threads()
        try:
            yield from threaded_map(work, chain([second], chunks), initializer=lambda: torch.set_num_threads(1))
        finally:
            torch.set_num_threads(threads)  # the workers' setting also became the default of new threads
