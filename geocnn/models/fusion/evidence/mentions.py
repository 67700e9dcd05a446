"""The names that a post mentions, and where posts with those mentions turned out to be.

A phrase starts with the gazetteer's chance of meaning a landmark. The train posts that have it then move that belief:
to a neighbour, or to nowhere if it is a common word. Venue tags that several users wrote become phrases too.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import polars as pl

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.gazetteer import LONGEST, Gazetteer, sureness
from geocnn.data.venue_tags import tagged_name
from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.sentinels import NONE
from geocnn.text.phrases import CAPITALS, PhraseIndex, Words

LEAST_SHARE = 0.03  # of a phrase's posts, for their landmark to be kept


@dataclass(frozen=True)
class Mentions:
    """Those of some posts. All arrays have a row a mention."""

    keys: Ragged  # by post: the phrase
    listed: Sparse  # [mention, landmark]: the gazetteer's chances; none for a learned tag
    sureness: np.ndarray  # less than 1 if it may well be something else
    is_capitalised: np.ndarray


@dataclass(frozen=True, eq=False)
class MentionEvidence(EvidenceSource):
    needs_posts = False

    gazetteer: Gazetteer
    tags: PhraseIndex
    seen: KeyIndex  # the phrases of the train posts
    counts: Sparse  # [seen phrase, landmark]: users who wrote it there; one more row, that of NONE, is empty
    totals: np.ndarray  # [seen phrase]: the same over all places
    prior_posts: float = 2  # that the gazetteer's chance is worth

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        posts, gazetteer = data.with_targets, Gazetteer.of(data.landmarks)
        tags = _tags(posts, gazetteer)
        return cls(
            gazetteer,
            tags,
            **_learn(_mentions(Words.of(posts["text"]), gazetteer, tags), posts, np.arange(posts.height)),
        )

    def refit(self, holdout: Holdout, history: History) -> Self:
        return replace(self, **_learn(holdout.training.once(self._of_train), holdout.training.posts, holdout.known))

    def update(self, data: Dataset, history: History) -> Self:
        return replace(self, gazetteer=Gazetteer.of(data.landmarks))

    def candidates(self, query: Query) -> Votes:
        return {
            "listed": lambda: self._by_post(query, query.once(self._of).listed, query.once(self._of).sureness),
            "believed": lambda: query.once(self._belief).shares(0.1),
        }

    def features(self, query: Query, pairs: Pairs) -> Features:
        mentions, belief = query.once(self._of), query.once(self._belief).at(pairs.places)
        listed, sure = mentions.listed, mentions.sureness
        found: Features = {
            "belief": lambda: np.minimum(belief, 1.5),
            "log_belief": lambda: log_above(belief, 0.01),
            "best_belief": lambda: np.minimum(pairs.best(belief), 1.5),
        }
        if not len(self.gazetteer.meanings):
            return found

        def total(by_mention: Sparse, weights: np.ndarray) -> np.ndarray:
            return self._by_post(query, by_mention, weights).at(pairs.places)

        def named(weights: np.ndarray) -> np.ndarray:
            """As sure as the whole phrase is, for each branch of a chain."""
            return total(listed.with_values(np.ones_like(listed.values)), listed.totals() * weights)

        chance = cache(lambda: total(listed, sure))
        unseen = cache(lambda: total(listed, sure / (1 + self.posts_with(mentions.keys.values) / self.prior_posts)))
        return found | {
            "listed": lambda: np.minimum(chance(), 1.5),
            "log_listed": lambda: log_above(chance(), 0.01),
            "named": lambda: np.minimum(named(sure), 1.5),
            "unseen": lambda: np.minimum(unseen(), 1.5),
            "unseen_whole": lambda: np.square(np.square(np.minimum(unseen(), 1))),
            "capitalised": lambda: named(sure * mentions.is_capitalised),
            "best_unseen": lambda: np.minimum(pairs.best(unseen()), 1.5),
        }

    def posts_with(self, keys: np.ndarray) -> np.ndarray:
        """How many train posts have each phrase."""
        return self.totals[self.seen.find(keys)]

    def _of(self, query: Query) -> Mentions:
        return _mentions(query.words, self.gazetteer, self.tags)

    def _of_train(self, training: TrainingSet) -> Mentions:
        return _mentions(Words.of(training.posts["text"]), self.gazetteer, self.tags)

    def _belief(self, query: Query) -> Sparse:
        """[post, landmark]: the gazetteer's chances, moved by the train posts, and added up over a post's mentions."""
        mentions = query.once(self._of)
        seen = self.seen.find(mentions.keys.values)
        posts = Sparse.summed(mentions.listed.scaled(self.prior_posts), self.counts[seen])
        return self._by_post(query, posts, mentions.sureness / (self.totals[seen] + self.prior_posts))

    def _by_post(self, query: Query, by_mention: Sparse, weights: np.ndarray) -> Sparse:
        """[post, landmark]: the weighted sum of the rows of each post's mentions."""
        columns = Ragged(by_mention.columns.values, by_mention.columns.offsets[query.once(self._of).keys.offsets])
        values = by_mention.values * weights.repeat(by_mention.columns.lengths)
        return Sparse(columns, values.astype(np.float32, copy=False), by_mention.width)


def _mentions(words: Words, gazetteer: Gazetteer, tags: PhraseIndex) -> Mentions:
    names, learned = gazetteer.index.find(words), tags.find(words)

    def both(of_names: np.ndarray, of_tags: np.ndarray) -> Ragged:
        return Ragged.beside(names.phrases.with_values(of_names), learned.phrases.with_values(of_tags))

    keys = both(gazetteer.index.keys.keys[names.phrases.values], tags.keys.keys[learned.phrases.values])
    phrase, first = (
        both(names.phrases.values, np.full_like(learned.first, NONE)).values,
        both(names.first, learned.first).values,
    )
    listed = Sparse.one_hot(phrase, len(gazetteer.meanings)).product(gazetteer.meanings)
    sure = both(sureness(names, words), np.ones(len(learned.first), np.float32)).values
    return Mentions(keys, listed, sure, words.facts[first, CAPITALS] > 0)


def _tags(posts: pl.DataFrame, gazetteer: Gazetteer) -> PhraseIndex:
    """The venue tags that two users or more have written, and that are no phrase of the list already."""
    tagged = posts.select(tag=tagged_name(posts["text"]), who=pl.coalesce("user_id", "id")).drop_nulls("tag").unique()
    words = Words.of(tagged.filter(pl.len().over("tag") > 1)["tag"].unique().sort())
    keys, listed = words.joined()[words.keys.lengths > 0], gazetteer.index.keys.keys[gazetteer.index.is_phrase]
    return PhraseIndex.of(np.setdiff1d(keys, listed), words.spans(LONGEST)["key"].to_numpy())


def _learn(mentions: Mentions, posts: pl.DataFrame, rows: np.ndarray) -> dict[str, Any]:
    """The counts of a MentionEvidence, from the mentions in these `rows` of the posts. A user counts once a place."""
    post = mentions.keys.rows
    who = posts["user_id"].fill_null(posts["id"])
    table = pl.DataFrame(
        {"key": mentions.keys.values, "place": posts["landmark"].gather(post), "who": who.gather(post)}
    )
    table = table.filter(np.isin(post, rows)).unique(maintain_order=True)
    seen = KeyIndex.of(table["key"].to_numpy())
    phrase = seen.find(table["key"].to_numpy())
    totals = np.bincount(phrase, minlength=len(seen) + 1).astype(np.float32)
    counts = Sparse.of_pairs(phrase, table["place"].to_numpy(), (len(seen) + 1, mentions.listed.width))
    return {
        "seen": seen,
        "counts": counts.where(counts.values >= LEAST_SHARE * totals[counts.columns.rows]),
        "totals": totals,
    }
