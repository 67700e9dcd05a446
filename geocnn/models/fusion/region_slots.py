"""The sources' features by region, laid out for the two rankers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from geocnn.models.base import Batch
from geocnn.models.fusion.evidence.region_votes import people
from geocnn.models.fusion.evidence.towns import TownEvidence
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regions import Regions
from geocnn.sentinels import NONE


def at_places(by_region: Features, regions: Regions, pairs: Pairs) -> Features:
    """For the ranker: each feature at the region of each pair's place. Wide ones tell it nothing."""
    if not by_region:
        return {}
    entries, is_place = regions.of_place.take(pairs.place) + len(regions) * pairs.post, pairs.place >= 0

    def gathered(feature: Callable[[], np.ndarray]) -> np.ndarray:
        values = feature()
        return values if values.ndim == 1 else values.take(entries) * is_place

    return {name: partial(gathered, feature) for name, feature in by_region.items() if not name.endswith("wide")}


def region_batch(
    query: Query, features: list[np.ndarray], towns: TownEvidence | None, town_features: list[str]
) -> Batch:
    """For the region ranker, whose slots are every region and then the towns that a post names.

    `regions` [post, slot] numbers the encoder's discs, and `region_prior` is a log. `region_features` is
    [post, feature, slot], in which a town has those of its nearest region; `town_features` has the towns' own.
    """
    posts, count = query.posts.height, len(query.history.regions)
    named = towns.named(query) if towns else np.empty((posts, 0), np.int32)
    nearest = np.append(towns.region if towns else [], 0).astype(np.intp)[named] + count * np.arange(posts)[:, None]
    table = np.empty((posts, len(features), count + named.shape[1]), np.float32)
    for row, values in enumerate(features):
        table[:, row, :count], table[:, row, count:] = values, values.take(nearest)
    prior, own = (
        np.empty((posts, table.shape[2]), np.float32),
        np.empty((posts, len(town_features), named.shape[1]), np.float32),
    )
    prior[:, :count] = query.history.once(people)
    if towns:
        by_town = towns.by_town(query)
        prior[:, count:] = by_town["belief"]()
        for row, name in enumerate(town_features):
            own[:, row] = by_town[name]()
    discs = np.hstack([np.broadcast_to(np.arange(count), (posts, count)), np.where(named == NONE, 0, named + count)])
    return {
        "regions": discs.astype(np.int32),
        "region_prior": np.log(prior + 1e-12),
        "region_features": table,
        "town_features": own,
    }
