"""A trained model with all that it takes to rank canonical posts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from math import ceil
from typing import Any, TypeVar

import numpy as np
import polars as pl
import torch

from geocnn.data.cells import discs_of
from geocnn.data.dataset import as_modelled
from geocnn.data.discs import Discs
from geocnn.data.fields import Period, groups_of
from geocnn.data.piles import Pile
from geocnn.data.places import is_cell, points_of
from geocnn.data.towns import Towns, towns_near
from geocnn.inference.calibration import Calibration
from geocnn.inference.coverage import Coverage
from geocnn.inference.posterior import Posterior
from geocnn.inference.precision import HeldOut
from geocnn.inference.ranking import Ranking, all_probabilities, probability_of, rank
from geocnn.inference.reasons import reasons
from geocnn.io.schema import LANDMARK_TYPES
from geocnn.kernels.hashing import keys_of
from geocnn.models.base import Batch, Model
from geocnn.sentinels import ELSEWHERE, NONE
from geocnn.threads import threaded_map

Result = TypeVar("Result")


DISCS = 96  # places of a post that its position is worked out from
COARSE = 32  # regions for what a model leaves open, where it has none of its own


@dataclass(frozen=True)
class Predictor:
    """Where a method takes `allowed`, a mask over the landmarks, the posts are taken to be from one of those."""

    model: Model
    places: pl.DataFrame  # the model's: the landmarks of the list, and any cells
    calibration: Calibration = field(default_factory=Calibration)
    period: Period = field(default_factory=Period)  # of the posts that the model was trained on
    held_out: HeldOut = field(default_factory=HeldOut.empty)
    piles: Sequence[Pile] = ()
    coverage: Coverage = field(default_factory=Coverage)
    plain: "Predictor | None" = None  # the run's own, if this one has a context, which may have added cells

    @cached_property
    def listed(self) -> pl.DataFrame:
        """The run's list, which may be empty."""
        return self.places.filter(~is_cell(self.places)).select(*LANDMARK_TYPES)

    @cached_property
    def landmarks(self) -> pl.DataFrame:
        """What posts are ranked over: the list or, without one, the cells, each named after its town."""
        if self.listed.height:
            return self.listed
        cells = (self.plain or self).places
        return cells.with_columns(name=self.towns.naming(points_of(cells), cells["spread_m"].to_numpy())).select(
            *LANDMARK_TYPES
        )

    @cached_property
    def answers(self) -> np.ndarray | None:
        """[place]: its row of `landmarks`, or ELSEWHERE; None if the two are the same."""
        is_answer = (
            ~is_cell(self.places)
            if self.listed.height
            else np.arange(self.places.height) < (self.plain or self).places.height
        )
        return None if is_answer.all() else np.where(is_answer, is_answer.cumsum() - 1, ELSEWHERE)

    @cached_property
    def towns(self) -> Towns:
        if self.plain:
            return self.plain.towns
        return self.model.towns or Towns.of(towns_near(points_of(self.places)))

    @cached_property
    def discs(self) -> Discs:
        """The places, and then the regions."""
        return discs_of(self.places) + (self.model.regions or self._coarse[0])

    def rank(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """The `top` landmarks of each post."""
        if posts.is_empty():
            return Ranking.empty(top)
        order = np.argsort(keys_of(posts["user_id"])) if self.model.shares_work_by_user and posts.height > 1 else None
        batch = self._encode(posts if order is None else posts[order], allowed)
        ranking = rank(self.model, batch, top, self.calibration, self._scope(allowed), self.answers)
        return ranking if order is None else ranking[np.argsort(order)]

    def rank_all(self, posts: pl.DataFrame, top: int, allowed: np.ndarray | None = None) -> Ranking:
        """The same, on every core."""
        parts = on_every_core(lambda chunk: self.rank(chunk, top, allowed), [posts], self.model.chunk_size)
        return Ranking.joined([Ranking.empty(top), *parts])

    def probabilities(self, posts: pl.DataFrame, allowed: np.ndarray | None = None) -> np.ndarray:
        """[post, landmark], for at least one post. A row adds up to 1, less the probability of ELSEWHERE."""
        mask = np.ones(self.landmarks.height, bool) if allowed is None else allowed
        return all_probabilities(
            self.model, self._encode(posts, allowed), self.calibration, mask, self._scope(allowed), self.answers
        )

    def reasons(
        self, posts: pl.DataFrame, ranking: Ranking, is_asked: np.ndarray, most: int, allowed: np.ndarray | None = None
    ) -> pl.DataFrame:
        """The `most` telling words and fields for each asked post's first answer: row, kind, reason and weight."""

        def probability(altered: pl.DataFrame, landmarks: np.ndarray) -> np.ndarray:
            if altered.is_empty():
                return np.empty(0)
            return probability_of(
                self.model,
                self._encode(altered, allowed),
                landmarks,
                self.calibration,
                self._scope(allowed),
                self.answers,
            )

        asked, rows = as_modelled(posts.filter(is_asked), self.model.config), np.flatnonzero(is_asked)
        why = reasons(asked, ranking.landmarks[rows, 0], probability, most)
        return why.with_columns(row=rows[why["row"].to_numpy()])

    def supported(self, posts: pl.DataFrame, ranking: Ranking, allowed: np.ndarray | None = None) -> np.ndarray:
        """[post]: the highest precision at which its first answer may be given."""
        # A scope raises probabilities on a premise that no held-out post has tested, so they are judged without it.
        whole = ranking if allowed is None else self.rank(posts, 1)
        supported = self.held_out.supported(whole.probabilities[:, 0], *self.kinds(posts))
        return supported * (whole.landmarks[:, 0] == ranking.landmarks[:, 0])

    def trial(self, posts: pl.DataFrame) -> HeldOut:
        """The first answers to posts of known `landmark` that the model has not learned from."""
        ranking = self.rank_all(posts, 1)
        right = ranking.landmarks[:, 0] == posts["landmark"].to_numpy()
        return HeldOut(ranking.probabilities[:, 0], right, *self.kinds(posts), groups_of(posts))

    def locate(self, posts: pl.DataFrame, confidence: float) -> tuple[Posterior, np.ndarray, Ranking]:
        """For at least one post: where it may be, its radius at this `confidence`, and its best landmark."""
        posterior, places = self.posterior(self.encode_to_locate(posts))
        return (
            posterior,
            posterior.radii(self.coverage.mass_for(confidence, *self.kinds(posts))),
            places.best_of(self.answers),
        )

    def encode_to_locate(self, posts: pl.DataFrame) -> Batch:
        return self.model.encode_to_locate(as_modelled(posts, self.model.config))

    def posterior(self, batch: Batch) -> tuple[Posterior, Ranking]:
        """The likeliest places, with all other probability spread over the regions; and the ranking of those places."""
        ranking = rank(self.model, batch, min(DISCS, self.places.height), self.calibration)
        used = (ranking.landmarks != NONE).any(axis=0)
        places, weights = ranking.landmarks[:, used], ranking.probabilities[:, used]
        if self.model.regions:
            regions, shares = self.model.off_list(batch)
        else:
            shares = np.tile(self._coarse[1], (len(places), 1))
            regions = np.tile(np.arange(shares.shape[1]), (len(places), 1))
        left = (1 - weights.sum(axis=1, keepdims=True)).clip(0)
        parts = np.hstack([places.clip(0), self.places.height + regions])
        return Posterior(self.discs, parts, np.hstack([weights, left * shares], dtype=np.float32)), ranking

    def kinds(self, posts: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """[post]: whether its user is a stranger, and its days outside the period."""
        posts = as_modelled(posts, self.model.config)
        return ~self.model.knows_users(posts), self.period.days_outside(posts)

    def _encode(self, posts: pl.DataFrame, allowed: np.ndarray | None) -> Batch:
        posts = as_modelled(posts, self.model.config)
        return self.model.encode(posts) if allowed is None else self.model.encode_within(posts, self._scope(allowed))

    def _scope(self, allowed: np.ndarray | None) -> Any:
        """The mask over the places."""
        return (
            allowed if allowed is None or self.answers is None else allowed[self.answers.clip(0)] & (self.answers >= 0)
        )

    @cached_property
    def _coarse(self) -> tuple[Discs, np.ndarray]:
        """Regions of the places, and each one's share of them."""
        if self.plain:
            return self.plain._coarse
        regions = Discs.partition(points := points_of(self.places), min(COARSE, len(points) // 4))
        return regions, np.bincount(regions.nearest(points), minlength=len(regions)) / len(points)


def on_every_core(
    work: Callable[[pl.DataFrame], Result], tables: Iterable[pl.DataFrame], size: int
) -> Iterator[Result]:
    """`work` of each chunk of up to `size` rows, in order. A small first one is done on the spot."""
    chunks = (chunk for table in tables if table.height for chunk in table.iter_slices(_even(table.height, size)))
    if (first := next(chunks, None)) is not None and first.height <= size / 2:  # it is often the only one
        yield work(first)
        first = next(chunks, None)
    if first is not None:
        threads = torch.get_num_threads()
        try:
            yield from threaded_map(work, chain([first], chunks), initializer=lambda: torch.set_num_threads(1))
        finally:
            torch.set_num_threads(threads)  # the workers' setting also became the default of new threads


def _even(rows: int, most: int) -> int:
    """A size of chunks that leaves no small one over, which would cost nearly as much as the others."""
    return ceil(rows / ceil(rows / max(1, most)))
