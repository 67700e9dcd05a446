"""Fusion: one ranker over (post, landmark) pairs, as in VIT, fed by classifiers, names, visits and paths.

encoder.py turns a post into a shortlist with features, ranker.py scores it, and examples.py makes what the ranker
learns from.
"""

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
from geocnn.errors import InputError
from geocnn.kernels.hashing import keys_of
from geocnn.models.base import Batch, FitFunction, Model, concatenated, take
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.encoder import CHUNK, Encoder
from geocnn.models.fusion.examples import out_of_fold_examples
from geocnn.models.fusion.holdouts import TrainingSet
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.ranker import Ranker, RankerShape
from geocnn.models.fusion.rest import RestShares
from geocnn.models.fusion.user_visits import user_windows
from geocnn.sentinels import ELSEWHERE, NONE, REST


@dataclass(frozen=True)
class FusionTables:
    encoder: Encoder
    ranker: RankerShape
    rest: RestShares
    knows_elsewhere: bool


class Fusion(Model):
    Tables = FusionTables
    tables: FusionTables
    chunk_size = CHUNK
    reads_extra = True
    needs_posts = False
    is_calibrated_already = True
    context: Context | None = None

    def __init__(self, config: Config, tables: FusionTables) -> None:
        super().__init__(config, tables)
        self.knows_elsewhere = tables.knows_elsewhere
        self.ranker = Ranker(len(tables.encoder.pair_features), len(tables.encoder.post_features), tables.ranker)

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        targets, encoder = data.with_targets["landmark"], Encoder.fit(data, config)
        shape, rest = RankerShape(config.hidden, config.hidden // 2 + 1), RestShares(np.empty(0)).of(encoder.history)
        return cls(config, FusionTables(encoder, shape, rest, bool((targets == ELSEWHERE).any() or targets.is_empty())))

    def examples(self, data: Dataset, fit: FitFunction) -> Batch:
        encoder = self.tables.encoder.with_sources(lambda source: source.trained(data, fit))
        training = TrainingSet(data, self.config, fit, np.random.default_rng(self.config.seed))
        encoder, batch = out_of_fold_examples(encoder, training)
        self.tables = replace(self.tables, encoder=encoder)
        if not (is_possible := self.candidates(batch)[np.arange(len(batch["target"])), batch["target"]] != NONE).all():
            batch = take(batch, is_possible)  # an invented venue may miss a shortlist that holds the whole real list
        self.ranker.pair_scale.measure(batch["pairs"][:: 1 + training.posts.height // 2000])
        self.ranker.post_scale.measure(batch["posts"])
        return batch

    def updated(self, data: Dataset) -> Self:
        encoder = self.tables.encoder.updated(data, self.config.reach)
        return self.restore(
            self.config,
            replace(self.tables, encoder=encoder, rest=self.tables.rest.of(encoder.history)),
            self.weights(),
        )

    def with_context(self, rows: Dataset, is_past: bool) -> Self:
        if not self.tables.encoder.reads_context:
            raise InputError("context: this run has not learned to go by visits; train it with some geotagged posts")
        model = copy(self)
        model.context = Context.of(self.tables.encoder.history, rows, is_past)
        return model

    def knows_users(self, posts: pl.DataFrame) -> np.ndarray:
        if not self.context:
            return self.tables.encoder.history.visits.users.find(keys_of(posts["user_id"])) != NONE
        if posts.is_empty():
            return np.zeros(0, bool)
        query = Query.of(posts, self.tables.encoder.history, context=self.context)
        start, end = user_windows(query, 2)[1].T
        return end - start > ((query.in_record.own != NONE) & (not query.is_past))

    def complete(
        self, candidates: np.ndarray, probabilities: np.ndarray, top: int, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.tables.rest.spread(candidates, probabilities, top, allowed)

    def encode(self, posts: pl.DataFrame) -> Batch:
        return self.encode_within(posts, None)

    def encode_within(self, posts: pl.DataFrame, allowed: np.ndarray | None) -> Batch:
        return concatenated(
            [self.tables.encoder.encode(chunk, allowed, self.context) for chunk in posts.iter_slices(CHUNK)]
        )

    def candidates(self, batch: Batch) -> np.ndarray:
        shortlists = batch["landmarks"]
        has_rest = shortlists.shape[1] < self.tables.encoder.history.visits.landmarks
        off_list = [ELSEWHERE if self.knows_elsewhere else NONE, REST if has_rest else NONE]
        return np.hstack([shortlists, np.full((len(shortlists), 2), off_list, np.int32)])

    def forward(self, batch: Batch) -> Tensor:
        logits = self.ranker(self.tensor(batch["pairs"]), self.tensor(batch["posts"]))
        return logits.masked_fill(self.tensor(self.candidates(batch) == NONE), -torch.inf)

    def loss(self, batch: Batch) -> Tensor:
        """Label smoothing spreads over a post's real candidates, since an empty slot's probability is 0."""
        logs, smoothing = self(batch).log_softmax(dim=1), self.config.label_smoothing
        loss = nll_loss(logs, self.tensor(batch["target"]))
        if not smoothing:
            return loss
        is_real = logs.isfinite()
        evenly = -(logs.where(is_real, 0).sum(dim=1) / is_real.sum(dim=1)).mean()
        return (1 - smoothing) * loss + smoothing * evenly
