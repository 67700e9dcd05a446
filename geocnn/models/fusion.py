"""Fusion: one ranker over (post, landmark) pairs, as in VIT, fed by classifiers, names, visits and paths.

The ranker must learn how far to trust each kind of evidence about a post that none of it has seen. So
it learns from train posts that are held out in three ways: at random, as when an archive is backfilled;
by user, as strangers come; and by time, as new posts come.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, cast

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, pad

from geocnn.config import Config, load_config
from geocnn.data.dataset import AWAY, Dataset
from geocnn.data.labels import CHECK_IN
from geocnn.data.splits import positions
from geocnn.errors import InputError
from geocnn.features.bag import Bag, blocks_of
from geocnn.features.evidence import Evidence
from geocnn.features.fields import NO_TIME, Fields, post_keys, seconds_of
from geocnn.features.graph import Graph
from geocnn.features.keys import keys_of
from geocnn.features.names import Gazetteer
from geocnn.features.opinion import Opinion
from geocnn.features.paths import usable
from geocnn.features.ragged import Ragged
from geocnn.features.regulars import regulars
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import tokenize
from geocnn.features.visits import Visits
from geocnn.features.wording import Wording
from geocnn.models.base import NONE, REST, Batch, Model, Teach, take
from geocnn.models.cnn import Cnn, CnnTables
from geocnn.models.parts.linear import Linear
from geocnn.models.parts.pair_scores import pair_scores
from geocnn.precision import Period, groups_of
from geocnn.threads import threaded_map

FOLDS = 4
FUTURES = ((0.55, 0.85), (0.7, 1.0), (0.85, 1.0))  # stretches of the time line, each told from all before it
LESSONS = 16_000  # posts held out in each way, at most
UNWORDED = 0.03  # of the smaller landmarks, hidden from the n-grams in each fold
STEP = 2048  # posts at a time: more would overflow the cache, and fewer would wait on Python
CNN_EPOCHS = 12


@dataclass(frozen=True)
class FusionTables:
    evidence: Evidence
    cnn: CnnTables | None
    knows_elsewhere: bool
    pair_features: int
    post_features: int


class Standardise(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(features))

    def measure(self, examples: np.ndarray) -> None:
        spread, mean = torch.std_mean(torch.from_numpy(examples).flatten(0, -2), dim=0, correction=0)
        self.mean[:], self.scale[:] = (
            mean,
            torch.where(spread > 1e-4, 1 / spread.clamp(0.05), 0),
        )  # a constant taught nothing

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, features, self.scale)


class Fusion(Model):
    Tables = FusionTables
    piece = STEP

    def __init__(self, config: Config, tables: FusionTables) -> None:
        super().__init__(config, tables)
        self.knows_elsewhere, hidden = tables.knows_elsewhere, config.hidden
        self.cnn = Cnn(_cnn_config(config), tables.cnn).requires_grad_(False) if tables.cnn else None
        self.pairs, self.posts = Standardise(tables.pair_features), Standardise(tables.post_features)
        self.of_pair, self.of_post = Linear(tables.pair_features, hidden), Linear(tables.post_features, hidden)
        self.score = nn.Sequential(Linear(hidden, hidden // 2 + 1), nn.ReLU(inplace=True), Linear(hidden // 2 + 1, 1))
        self.ends = Linear(2 * hidden, 2)  # elsewhere, and the landmarks off the shortlist

    @classmethod
    def prepare(cls, config: Config, data: Dataset) -> Self:
        posts, graph = data.placed, Graph.empty(config, data)
        visits = Visits(Fields.of(posts, data.timezone, sources=15))
        bag, wording, labels = Bag.of(posts, data.timezone), None, posts["landmark"].to_numpy()
        if "ngrams" in config.evidence:
            wording = Wording.fit(
                bag, _matrix(bag, posts, data.timezone), labels, np.arange(posts.height), config.svm_c
            )
        evidence = Evidence(bag, wording, Gazetteer.of(data.landmarks), visits, graph, []).extended(data)
        if "network" in config.evidence:
            # Where posts stand in for tips, the text path only repeats the n-grams.
            groups = [group for group in config.features if not (group == "text_path" and graph.posts_are_tips)]
            evidence = replace(evidence, paths=usable(evidence.graph, groups))
        cnn = Cnn.prepare(_cnn_config(config), data) if "cnn" in config.evidence else None
        sample = _gather(evidence, cnn, posts.head(1), config)
        sizes = sample["pairs"].shape[2], sample["posts"].shape[1]
        return cls(config, FusionTables(evidence, cnn.tables if cnn else None, bool((labels == AWAY).any()), *sizes))

    def examples(self, data: Dataset, teach: Teach) -> Batch:
        config, whole, posts = self.config, self.tables.evidence, data.placed
        labels = posts["landmark"].to_numpy()
        matrix = _matrix(whole.bag, posts, data.timezone) if whole.wording else None
        others = data.posts.filter(pl.col("fate") == CHECK_IN)
        blank = replace(whole, visits=Visits(whole.visits.fields), graph=whole.graph.emptied())
        lessons: list[Batch] = []
        random = np.random.default_rng(config.seed)
        for known, held, end in holdouts(posts, config.seed):
            past = replace(data, posts=pl.concat([posts[known], others])).until(end)
            evidence = blank.extended(past)
            if matrix is not None:
                worded = known[~np.isin(labels[known], _unworded(labels, random))]
                wording = Wording.fit(whole.bag, matrix, labels, worded if len(worded) else known, config.svm_c)
                evidence = replace(evidence, wording=wording)
            cnn = _taught(config, past, teach) if self.cnn else None
            period = Period.of(posts[known])
            pieces = _with_gaps(posts[held], config.field_dropout, random).with_columns(group=groups_of(posts[held]))
            lessons += threaded_map(partial(_lesson, evidence, cnn, config, period), pieces.iter_slices(STEP))
        if not lessons:
            raise InputError("fusion needs at least two train posts")
        if self.cnn:
            self.cnn.load_state_dict(_taught(config, data, teach).state_dict())
        if "own_visits" in config.evidence:
            lessons.append(self._regulars(data, random))
        batch = _joined(lessons)
        self.pairs.measure(batch["pairs"][:: 1 + len(labels) // 2000])
        self.posts.measure(batch["posts"])
        return batch

    def _regulars(self, data: Dataset, random: np.random.Generator) -> Batch:
        """Examples from invented regulars, added to the evidence as `update` would add them."""
        invented = regulars(data, random)
        evidence = self.tables.evidence.updated(invented, radius=0)
        posts = invented.posts.with_columns(key=post_keys(invented.posts), group=groups_of(invented.posts))
        timeless = pl.when(pl.Series(random.random(posts.height) < 0.5)).then("created_at")
        batch = _lesson(evidence, self.cnn, self.config, Period(), posts.with_columns(timeless))
        batch["truth"] = np.full(posts.height, NONE)
        return take(batch, (batch["target"] < self.config.shortlist) | (data.landmarks.height > self.config.shortlist))

    def knows_users(self, posts: pl.DataFrame) -> np.ndarray:
        return self.tables.evidence.visits.users.find(keys_of(posts["user_id"])) >= 0

    def updated(self, data: Dataset) -> Self:
        evidence = self.tables.evidence.updated(data, self.config.reach)
        model = type(self)(self.config, replace(self.tables, evidence=evidence))
        model.load_state_dict(self.state_dict())
        return model

    def encode(self, posts: pl.DataFrame) -> Batch:
        return self.encode_within(posts, None)

    def encode_within(self, posts: pl.DataFrame, allowed: np.ndarray | None) -> Batch:
        return _joined(
            [_gather(self.tables.evidence, self.cnn, piece, self.config, allowed) for piece in posts.iter_slices(STEP)]
        )

    def candidates(self, batch: Batch) -> np.ndarray:
        shortlist = batch["places"][:, :-1]
        ends = [
            AWAY if self.knows_elsewhere else NONE,
            REST if shortlist.shape[1] < self.tables.evidence.visits.landmarks else NONE,
        ]
        return np.hstack([shortlist, np.full((len(shortlist), 2), ends, np.int32)])

    def forward(self, batch: Batch) -> Tensor:
        post = self.of_post(self.posts(self.tensor(batch["posts"])))
        quick = post.is_cpu and not torch.is_grad_enabled()
        scores, ends = (self._in_one_kernel if quick else self._layer_by_layer)(batch["pairs"], post)
        logits = pad(scores, (0, 1)) + pad(ends, (scores.shape[1] - 1, 0))
        return logits.masked_fill(self.tensor(self.candidates(batch) == NONE), -torch.inf)

    def loss(self, batch: Batch) -> Tensor:
        """Smoothing spreads over a post's real candidates, since an empty slot's probability is 0."""
        logs, smoothing = self(batch).log_softmax(dim=1), self.config.label_smoothing
        loss = nll_loss(logs, self.tensor(batch["target"]))
        if smoothing:
            is_real = logs.isfinite()
            spread = -(logs.where(is_real, 0).sum(dim=1) / is_real.sum(dim=1)).mean()
            return (1 - smoothing) * loss + smoothing * spread
        return loss

    def _layer_by_layer(self, pairs: np.ndarray, post: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.of_pair(self.pairs(self.tensor(pairs))).add_(post[:, None]).relu_()
        return self.score(hidden)[..., 0], self.ends(torch.cat([hidden[:, -1], hidden.mean(dim=1)], dim=1))

    def _in_one_kernel(self, pairs: np.ndarray, post: Tensor) -> tuple[Tensor, Tensor]:
        """The same. Standardising folds into the first layer, and `ends` rides on the second, pair by pair."""
        middle, _, last = cast(list[Linear], self.score)
        layers = (
            post + self.of_pair(-self.pairs.mean * self.pairs.scale),
            self.of_pair.weight * self.pairs.scale,
            torch.cat([middle.weight, *self.ends.weight.chunk(2, dim=1)]),
            pad(middle.bias, (0, 4)),
            last.weight[0],
        )
        features = np.ascontiguousarray(pairs.transpose(2, 0, 1))
        found = torch.from_numpy(pair_scores(features, *(layer.numpy() for layer in layers)))
        return found[0] + last.bias, (found[1:3, :, -1] + found[3:].mean(dim=2)).T + self.ends.bias


def holdouts(posts: pl.DataFrame, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, object]]:
    """Rows to learn evidence from, rows to gather it for, and the time at which the former end, if they do."""
    random, seconds = np.random.default_rng(seed), seconds_of(posts)
    ways = []
    for turn, rule in enumerate(("random", "user" if posts["user_id"].is_not_null().any() else "random")):
        fold = positions(posts, rule, seed + turn) % FOLDS
        ways.append([(fold != number, fold == number, False) for number in range(FOLDS)])
    if len(timed := seconds[seconds != NO_TIME]):
        stretches = np.quantile(timed, FUTURES)
        ways.append([(seconds <= start, (seconds > start) & (seconds <= end), True) for start, end in stretches])
    for way in ways:
        room = LESSONS
        for known, held, ends in way:
            if room and known.any() and held.any():
                rows = random.permutation(np.flatnonzero(held))[:room]
                room -= len(rows)
                yield np.flatnonzero(known), rows, posts["created_at"].filter(known).max() if ends else None


def _unworded(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A few small landmarks, to be known by their visits alone, as are those that `geocnn update` adds."""
    landmarks, sizes = np.unique(labels, return_counts=True)
    return landmarks[(random.random(len(sizes)) < UNWORDED) & (sizes < len(labels) * UNWORDED)]


def _with_gaps(posts: pl.DataFrame, share: float, random: np.random.Generator) -> pl.DataFrame:
    """Blank some fields, one by one or all at once, since a post to be placed may have nothing but its text."""
    bare = random.random(posts.height) < share / 2
    shown = {
        name: ~bare & (random.random(posts.height) >= share / 2)
        for name in ("user_id", "created_at", "source", "user_location")
    }
    return posts.with_columns(pl.when(pl.Series(keep)).then(name) for name, keep in shown.items())


def _gather(
    evidence: Evidence, cnn: Cnn | None, posts: pl.DataFrame, config: Config, allowed: np.ndarray | None = None
) -> Batch:
    if cnn and cnn.training:
        cnn.eval()
    with torch.no_grad():
        opinions = [Opinion(cnn.tables.landmarks, cnn(cnn.encode(posts)).cpu().numpy())] if cnn else []
    return evidence.gather(posts, config, opinions, allowed)


def _lesson(evidence: Evidence, cnn: Cnn | None, config: Config, period: Period, posts: pl.DataFrame) -> Batch:
    batch, truth = _gather(evidence, cnn, posts, config), posts["landmark"].to_numpy()
    listed = batch["places"] == truth[:, None]
    missed = np.where(truth == AWAY, config.shortlist, config.shortlist + 1)
    target = np.where(listed.any(axis=1), listed.argmax(axis=1), missed)
    return batch | {
        "pairs": np.ascontiguousarray(batch["pairs"]),  # training takes them post by post
        "target": target,
        "truth": truth,
        "is_stranger": evidence.visits.users.find(keys_of(posts["user_id"])) < 0,
        "days_outside": period.days_outside(posts),
        "group": posts["group"].to_numpy(),
    }


def _joined(parts: list[Batch]) -> Batch:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _matrix(bag: Bag, posts: pl.DataFrame, timezone: str) -> Sparse:
    parts = list(
        threaded_map(
            lambda piece: bag.encode(blocks_of(piece, tokenize(piece["text"]), timezone)), posts.iter_slices(4096)
        )
    )
    return Sparse(
        Ragged.stacked([part.columns for part in parts]),
        np.concatenate([part.values for part in parts]),
        parts[0].width,
    )


def _cnn_config(config: Config) -> Config:
    """The CNN as cnn_meta has it, since fusion's own training settings are its ranker's."""
    return load_config(
        "cnn_meta",
        vectors=config.vectors,
        dimensions=config.dimensions,
        filters=config.filters,
        seed=config.seed,
        epochs=CNN_EPOCHS,
    )


def _taught(config: Config, data: Dataset, teach: Teach) -> Cnn:
    teach(cnn := Cnn.prepare(_cnn_config(config), data), data)
    return cnn


MODEL = Fusion
