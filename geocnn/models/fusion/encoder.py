"""Posts to the ranker's input: a shortlist for each, and named features of the post and of each place on it."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.discs import Discs
from geocnn.data.user_terms import UserTerms
from geocnn.models.base import Batch
from geocnn.models.fusion.evidence import SOURCES, Sources
from geocnn.models.fusion.evidence.base import EvidenceSource
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.region_slots import at_places, region_batch
from geocnn.models.fusion.screen import Screen
from geocnn.models.fusion.shortlist import Shortlist, ShortlistRecipe, Votes, shortlist_size
from geocnn.sentinels import NONE

CHUNK = 6400  # posts at a time: more would overflow the cache, and fewer would wait on Python


@dataclass(frozen=True)
class Encoder:
    """Votes and features are named `source.name`. Those that it does not name are never computed."""

    history: History
    sources: Sources
    recipe: ShortlistRecipe
    pair_features: list[str]
    post_features: list[str]
    screen: Screen = field(default_factory=Screen)
    region_features: list[str] = field(default_factory=list)  # of a run with cells
    town_features: list[str] = field(default_factory=list)

    @staticmethod
    def fit(data: Dataset, config: Config) -> "Encoder":
        """Fit the config's sources to the train rows, and name every vote and feature that they offer."""
        history, posts = History.of(data, config), data.with_targets
        kinds = {name: kind for name, kind in SOURCES.items() if name in ("prior", *config.evidence)}
        sources = {
            name: kind.fit(data, history, config)
            for name, kind in kinds.items()
            if (posts.height or not kind.needs_posts) and (history.has_cells or not kind.needs_cells)
        }
        encoder = Encoder(history, cast(Sources, sources), ShortlistRecipe(shortlist_size(config, history), {}), [], [])
        query = Query.of(posts.clear(1).with_columns(text=pl.lit("")), history)
        encoder = replace(encoder, recipe=replace(encoder.recipe, weights=dict.fromkeys(encoder.votes(query), 1.0)))
        by_region = encoder.by_region(query)
        with encoder._features(query, encoder.shortlist(query).pairs(), by_region) as features:
            # The one post here has two pairs at least.
            of_posts = [name for name, feature in features.items() if len(feature()) == 1]
            of_pairs = [name for name in features if name not in of_posts]
        encoder = replace(encoder, pair_features=of_pairs, post_features=of_posts, screen=Screen.among(of_pairs))
        if not history.has_cells:
            return encoder
        towns = encoder.sources.get("towns")
        of_regions = [name for name, feature in by_region.items() if feature().ndim == 2]
        return replace(encoder, region_features=of_regions, town_features=[*towns.by_town(query)] if towns else [])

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

    def encode(self, query: Query, with_regions: bool = False) -> Batch:
        """The shortlist as `landmarks`, what the screen makes of it, and the features of `pairs` and `posts`.

        `landmarks`, `log_chances` and `passes` are [post, slot]. `pairs` is ragged: a row of features for each slot
        that passes, and one more for ELSEWHERE. `with_regions` adds what `region_batch` gives.
        """
        shortlist, by_region = self.shortlist(query), self.by_region(query)
        log_chances, passes = self.screen.apply(self.screened(query, shortlist, by_region), shortlist.landmarks != NONE)
        batch: Batch = {"landmarks": shortlist.landmarks, "log_chances": log_chances, "passes": passes}
        with self._features(query, pairs := shortlist.pairs(passes), by_region) as features:
            batch["pairs"] = pairs.places.with_values(_stacked(features, self.pair_features, len(pairs.place)).T)
            batch["posts"] = _stacked(features, self.post_features, query.posts.height).T.copy()
        if with_regions and self.region_features:
            of_regions = [by_region[name]() for name in self.region_features]
            batch |= region_batch(query, of_regions, self.sources.get("towns"), self.town_features)
        return batch

    def votes(self, query: Query) -> Votes:
        """All that the sources offer."""
        return self._of_each_source(lambda source: source.candidates(query))

    def shortlist(self, query: Query) -> Shortlist:
        return self.recipe.choose(self.votes(query), query.allowed)

    def by_region(self, query: Query) -> Features:
        features = self._of_each_source(lambda source: source.by_region(query))
        return {name.replace(".", ".region_"): cache(feature) for name, feature in features.items()}

    def screened(self, query: Query, shortlist: Shortlist, by_region: Features) -> np.ndarray:
        """[feature, post, slot]: what the screen goes by."""
        names, pairs = [*self.screen.weights], shortlist.pairs()
        with self._features(query, pairs, by_region, {name.split(".")[0] for name in names}) as features:
            table = _stacked(features, names, len(pairs.place))
        return table.reshape(len(names), query.posts.height, self.recipe.size + 1)[:, :, :-1]

    def digest(self, posts: pl.DataFrame) -> dict[str, UserTerms]:
        """What a context keeps of these posts' texts, by source."""
        query = Query.of(posts, self.history)
        picked = {name: source.terms(query) for name, source in self._sources.items()}
        return {name: UserTerms.of(posts, terms) for name, terms in picked.items() if terms is not None}

    @property
    def discs(self) -> Discs:
        """The regions, and then the towns."""
        towns = self.sources.get("towns")
        return self.history.regions.discs + (towns.towns.discs if towns else Discs())

    @property
    def reads_context(self) -> bool:
        return any(source.reads_context for source in self._sources.values())

    @property
    def _sources(self) -> dict[str, EvidenceSource]:
        return cast(dict[str, EvidenceSource], self.sources)

    @contextmanager
    def _features(
        self, query: Query, pairs: Pairs, by_region: Features, owners: Container[str] = SOURCES
    ) -> Iterator[Features]:
        """Those of the sources that are among the `owners`, and all `by_region`."""
        pairs.features.update(self._of_each_source(lambda source: source.features(query, pairs), owners))
        pairs.features.update(at_places(by_region, self.history.regions, pairs))
        yield pairs.features
        pairs.features.clear()  # they refer back to the pairs, and a cycle would keep all their arrays alive

    def _of_each_source(
        self, ask: Callable[[EvidenceSource], dict[str, Any]], owners: Container[str] = SOURCES
    ) -> dict[str, Any]:
        sources = {owner: source for owner, source in self._sources.items() if owner in owners}
        return {f"{owner}.{name}": each for owner, source in sources.items() for name, each in ask(source).items()}


def _stacked(features: Features, names: list[str], length: int) -> np.ndarray:
    """[name, pair or post]"""
    table = np.empty((len(names), length), np.float32)
    for row, name in enumerate(names):
        table[row] = features[name]()
    return table
