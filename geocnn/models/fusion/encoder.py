"""Posts to the ranker's input: a shortlist for each, and named features of the post and of each place on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.models.base import Batch
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.evidence import SOURCES, Sources
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Shortlist, ShortlistRecipe, shortlist_size

CHUNK = 2048  # posts at a time: more would overflow the cache, and fewer would wait on Python


@dataclass(frozen=True)
class Encoder:
    """Votes and features are named `source.name`. Those that it does not name are never computed."""

    history: History
    sources: Sources
    recipe: ShortlistRecipe
    pair_features: list[str]
    post_features: list[str]

    @staticmethod
    def fit(data: Dataset, config: Config) -> "Encoder":
        """Fit the config's sources to the train rows, and name every vote and feature that they offer."""
        history, posts = History.of(data, config), data.with_targets
        kinds = {name: kind for name, kind in SOURCES.items() if name in ("prior", *config.evidence)}
        sources = {
            name: kind.fit(data, history, config)
            for name, kind in kinds.items()
            if posts.height or not kind.needs_posts
        }
        encoder = Encoder(history, cast(Sources, sources), ShortlistRecipe(shortlist_size(config, history), {}), [], [])
        query = Query.of(posts.clear(1).with_columns(text=pl.lit("")), history)
        votes = encoder._of_each_source(lambda source: source.candidates(query))
        encoder = replace(encoder, recipe=replace(encoder.recipe, weights=dict.fromkeys(votes, 1.0)))
        dimensions = {name: feature().ndim for name, feature in encoder._shortlist(query).features.items()}
        pairs, of_posts = ([name for name in dimensions if dimensions[name] == count] for count in (2, 1))
        return replace(encoder, pair_features=pairs, post_features=of_posts)

    def refit(self, holdout: Holdout) -> "Encoder":
        """As it would be had it seen only the holdout's known rows."""
        history = self.history.holding_only(holdout.past)
        return replace(self.with_sources(lambda source: source.refit(holdout, history)), history=history)

    def updated(self, data: Dataset, radius: float) -> "Encoder":
        """With new posts and landmarks; see `History.updated`."""
        history = self.history.updated(data, radius)
        return replace(self.with_sources(lambda source: source.update(data, history)), history=history)

    def with_sources(self, change: Callable[[EvidenceSource], EvidenceSource]) -> "Encoder":
        return replace(self, sources=cast(Sources, {name: change(source) for name, source in self._sources.items()}))

    def encode(self, posts: pl.DataFrame, allowed: np.ndarray | None = None, context: Context | None = None) -> Batch:
        """`landmarks` [post, slot], `pairs` [post, slot, feature] and `posts` [post, feature].

        `pairs` has one more slot, the last, for ELSEWHERE. `allowed` is a mask of the landmarks that may be listed.
        """
        shortlist = self._shortlist(Query.of(posts, self.history, allowed, context))
        pairs = np.empty((len(self.pair_features), *shortlist.places.shape), np.float32)
        of_posts = np.empty((len(self.post_features), posts.height), np.float32)
        for table, names in ((pairs, self.pair_features), (of_posts, self.post_features)):
            for row, name in enumerate(names):
                table[row] = shortlist.features[name]()
        shortlist.features.clear()  # they refer back to it, and a cycle would keep all their arrays alive
        return {"landmarks": shortlist.landmarks, "pairs": pairs.transpose(1, 2, 0), "posts": of_posts.T.copy()}

    def votes_for(self, posts: pl.DataFrame, context: Context | None) -> np.ndarray:
        """[2, post, vote]: what each of the recipe's votes gives a post's own `landmark`, and all landmarks."""
        query = Query.of(posts, self.history, context=context)
        offered, truth = self._of_each_source(lambda source: source.candidates(query)), posts["landmark"].to_numpy()
        votes = (offered[name]() for name in self.recipe.weights)
        return np.stack([(each.at(truth[:, None])[:, 0], each.totals()) for each in votes], axis=2)

    @property
    def reads_context(self) -> bool:
        return any(source.reads_context for source in self._sources.values())

    @property
    def _sources(self) -> dict[str, EvidenceSource]:
        return cast(dict[str, EvidenceSource], self.sources)

    def _shortlist(self, query: Query) -> Shortlist:
        shortlist = self.recipe.choose(self._of_each_source(lambda source: source.candidates(query)), query.allowed)
        shortlist.features.update(self._of_each_source(lambda source: source.features(query, shortlist)))
        return shortlist

    def _of_each_source(self, ask: Callable[[EvidenceSource], dict[str, Any]]) -> dict[str, Any]:
        return {
            f"{owner}.{name}": each for owner, source in self._sources.items() for name, each in ask(source).items()
        }
