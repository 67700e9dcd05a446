"""Fusion: one ranker over (post, landmark) pairs, as in VIT, fed by classifiers, names, visits and paths.

encoder.py turns a post into a shortlist with features, ranker.py scores it, and examples.py makes what the ranker
learns from. In a run with cells, region_ranker.py says where a post is if it is off its shortlist.
"""

import logging
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.fields import post_keys
from geocnn.data.user_terms import UserTerms
from geocnn.errors import TooFewPostsError
from geocnn.models.base import Batch, FitFunction, Model, concatenated, take
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.encoder import CHUNK, Encoder
from geocnn.models.fusion.examples import out_of_fold_examples
from geocnn.models.fusion.holdouts import TrainingSet
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.ranker import Ranker, RankerShape
from geocnn.models.fusion.region_ranker import RegionRanker
from geocnn.models.fusion.rest import RestShares
from geocnn.models.fusion.user_visits import has_visits
from geocnn.sentinels import ELSEWHERE, NONE, REST

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FusionTables:
    encoder: Encoder
    ranker: RankerShape
    rest: RestShares
    knows_elsewhere: bool


class Fusion(Model):
    Tables = FusionTables
    tables: FusionTables
    chunk_size = batch_posts = CHUNK
    reads_extra = True
    ranks_spots = True
    needs_posts = False
    is_calibrated_already = True
    context: Context | None = None

    def __init__(self, config: Config, tables: FusionTables) -> None:
        super().__init__(config, tables)
        encoder = tables.encoder
        self.knows_elsewhere, self.reads_context = tables.knows_elsewhere, encoder.reads_context
        self.ranker = Ranker(len(encoder.pair_features), len(encoder.post_features), tables.ranker)
        if encoder.region_features:
            self.regions = encoder.discs
            self.region_ranker = RegionRanker(
                *map(len, (encoder.region_features, encoder.town_features, encoder.post_features))
            )
        if towns := encoder.sources.get("towns"):
            self.towns = towns.towns

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        targets, encoder = data.with_targets["landmark"], Encoder.fit(data, config)
        shape, rest = RankerShape(config.hidden, config.hidden // 2 + 1), RestShares(np.empty(0)).of(encoder.history)
        return cls(
            config,
            FusionTables(encoder, shape, rest, bool(encoder.history.is_unlisted[targets].any() or targets.is_empty())),
        )

    def examples(self, data: Dataset, fit: FitFunction) -> Batch:
        encoder = self.tables.encoder.with_sources(lambda source: source.trained(data, fit))
        training = TrainingSet(data, self.config, fit, np.random.default_rng(self.config.seed))
        encoder, parts = out_of_fold_examples(encoder, training)
        self.tables = replace(self.tables, encoder=encoder)
        if not (batch := concatenated(map(self._possible, parts))):
            raise TooFewPostsError("fusion needs at least two train posts, or landmarks with names")
        if len(targets := batch["target"][~encoder.history.is_unlisted[batch["truth"]] & (batch["truth"] >= 0)]):
            held = np.mean(targets < encoder.recipe.size)
            log.info(
                f"Shortlist: {encoder.recipe.size} landmarks, which hold the true one for {held:.1%} of held-out posts."
            )
        self.ranker.pair_scale.measure(batch["pairs"].values[:: 1 + training.posts.height // 2000])
        self.ranker.post_scale.measure(batch["posts"])
        if self.regions:
            self.region_ranker.scale.measure(
                batch["region_features"][:: 1 + len(batch["posts"]) // 2000].swapaxes(1, 2)
            )
        return batch

    def updated(self, data: Dataset) -> Self:
        encoder = self.tables.encoder.updated(data, self.config.reach)
        return self.restore(
            self.config,
            replace(self.tables, encoder=encoder, rest=self.tables.rest.of(encoder.history)),
            self.weights(),
        )

    def digest(self, posts: pl.DataFrame) -> dict[str, UserTerms]:
        return self.tables.encoder.digest(self._unlearned(posts))

    def with_context(self, rows: Dataset, terms: dict[str, UserTerms], is_past: bool) -> Self:
        has_new_places = rows.landmarks.height > self.tables.encoder.history.visits.landmarks
        model = self.updated(replace(rows, posts=rows.posts.clear())).to(self.device) if has_new_places else copy(self)
        rows = replace(rows, posts=self._unlearned(rows.posts))
        model.context = Context.of(model.tables.encoder.history, rows, terms, is_past)
        return model

    def knows_users(self, posts: pl.DataFrame) -> np.ndarray:
        return has_visits(self._query(posts))

    def complete(
        self, candidates: np.ndarray, probabilities: np.ndarray, top: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.tables.rest.spread(candidates, probabilities, top, allowed)

    def encode(self, posts: pl.DataFrame) -> Batch:
        return self.encode_within(posts, None)

    def encode_within(self, posts: pl.DataFrame, allowed: np.ndarray | None, with_regions: bool = False) -> Batch:
        queries = (self._query(chunk, allowed) for chunk in posts.iter_slices(CHUNK))
        parts = (self.tables.encoder.encode(query, with_regions) for query in queries)
        return next(parts) if 0 < posts.height <= CHUNK else concatenated(parts)

    def encode_to_locate(self, posts: pl.DataFrame) -> Batch:
        return self.encode_within(posts, None, with_regions=True)

    def candidates(self, batch: Batch) -> np.ndarray:
        shortlists, history = batch["landmarks"], self.tables.encoder.history
        listed = history.visits.landmarks - len(history.cells)
        has_rest = listed > 0 and shortlists.shape[1] < history.visits.landmarks
        off_list = [ELSEWHERE if self.knows_elsewhere else NONE, REST if has_rest else NONE]
        return np.hstack([shortlists, np.full((len(shortlists), 2), off_list, np.int32)])

    def forward(self, batch: Batch) -> Tensor:
        pairs, passes = batch["pairs"], batch["passes"]
        layout = self.tensor(pairs.rows), self.tensor(pairs.offsets)
        scores, off_list = self.ranker(self.tensor(pairs.values).float(), self.tensor(batch["posts"]), *layout)
        # A landmark's logit is its log chance by the screen, plus its own score or that of all that did not pass.
        elsewhere, rest, screened_out = off_list.split(1, dim=1)
        is_scored = self.tensor(np.hstack([passes, np.ones((len(passes), 1), bool)]))
        scores = screened_out.expand(is_scored.shape).masked_scatter(is_scored, scores)
        of_landmarks = scores[:, :-1] + self.tensor(batch["log_chances"])
        logits = torch.cat([of_landmarks, scores[:, -1:] + elsewhere, rest], dim=1)
        return logits.masked_fill(self.tensor(self.candidates(batch) == NONE), -torch.inf)

    @torch.no_grad()
    def off_list(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return batch["regions"], self._log_regions(batch).exp().cpu().numpy()

    def loss(self, batch: Batch) -> Tensor:
        """Label smoothing spreads over a post's real candidates, since an empty slot's probability is 0."""
        logs, smoothing = self(batch).log_softmax(dim=1), self.config.label_smoothing
        loss = nll_loss(logs, self.tensor(batch["target"])) + (self._region_loss(batch) if self.regions else 0)
        if not smoothing:
            return loss
        is_real = logs.isfinite()
        evenly = -(logs.where(is_real, 0).sum(dim=1) / is_real.sum(dim=1)).mean()
        return (1 - smoothing) * loss + smoothing * evenly

    def _possible(self, examples: Batch) -> Batch:
        """An invented venue may miss a shortlist that holds the whole real list."""
        is_possible = self.candidates(examples)[np.arange(len(examples["target"])), examples["target"]] != NONE
        return examples if is_possible.all() else take(examples, is_possible)

    def _region_loss(self, batch: Batch) -> Tensor:
        """How unlikely the points of the posts that missed their shortlists are, under their regions and towns."""
        is_off = (batch["target"] >= batch["landmarks"].shape[1]) & ~np.isnan(batch["point"][:, 0])
        part = take({name: batch[name] for name in batch.keys() - {"pairs"}}, is_off)
        return -(self._log_regions(part) + self.tensor(part["region_fit"])).logsumexp(dim=1).sum() / len(is_off)

    def _log_regions(self, batch: Batch) -> Tensor:
        names = "region_features", "town_features", "posts", "region_prior"
        regions, towns, posts, prior = (self.tensor(batch[name]).float() for name in names)
        return self.region_ranker(regions, towns, self.ranker.post_scale(posts), prior)

    def _query(self, posts: pl.DataFrame, allowed: np.ndarray | None = None) -> Query:
        return Query.of(posts, self.tables.encoder.history, allowed, self.context)

    def _unlearned(self, posts: pl.DataFrame) -> pl.DataFrame:
        """Without those of the history, whose places the evidence has counted already."""
        return posts.filter(self.tables.encoder.history.visits.keys.find(post_keys(posts)) == NONE)
