"""The towns that a post, its profile location or its user's other posts name. It needs no train post from them.

A name starts with a chance of meaning its town. The train posts that have it then move that belief, which is how
"Hope" and "Summit" come to count for little.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.gazetteer import LONGEST, UNSPACED, sureness
from geocnn.data.places import points_of
from geocnn.data.towns import Towns, towns_near
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.evidence.region_votes import lifts, of_authors, uses_of, with_votes
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.sentinels import NONE
from geocnn.text.phrases import PhraseIndex, Words

CHANCE, SURE_LETTERS, OF_ALIAS = 0.7, 9, 0.5  # a name of fewer letters, or another name, has less of that chance
PRIOR_USERS = 2  # that the chance is worth
THERE = 3  # spreads of a town, within which a post bears its name out


@dataclass(frozen=True, eq=False)
class TownEvidence(EvidenceSource):
    reads_context = True
    needs_cells = True

    towns: Towns
    region: np.ndarray  # [town]: the nearest
    index: PhraseIndex
    chances: Sparse  # [phrase, town], before any post is seen; towns of one name share it by their size
    beliefs: Sparse  # the same, after the train posts
    users: np.ndarray  # [phrase]: who wrote it in those
    slots: int = 5  # towns that a post may be sent to
    least_belief: float = 0.05  # for a user's mention to be remembered

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        table = towns_near(points_of(data.landmarks))
        towns, (index, chances) = Towns.of(table), _phrases(table)
        source = cls(towns, history.regions.discs.nearest(towns.points), index, chances, chances, np.empty(0))
        return source._learned(with_votes(source._uses(data.with_targets), None), data)

    def refit(self, holdout: Holdout, history: History) -> Self:
        return self._learned(with_votes(holdout.training.once(self._train_uses), holdout.known), holdout.training.data)

    def terms(self, query: Query) -> Ragged:
        mentions = Sparse.summed(*query.once(self._mentions))
        return mentions.where(
            mentions.values * self.beliefs.totals()[mentions.columns.values] > self.least_belief
        ).columns

    def named(self, query: Query) -> np.ndarray:
        """[post, slot]: the towns that it names most surely, or NONE."""
        return query.once(self._named)[0]

    def features(self, query: Query, pairs: Pairs) -> Features:
        (towns, beliefs), graph = query.once(self._named), query.history.graph
        # An entry for each landmark of a post, and each town that the post names.
        named = Sparse.evenly(towns, beliefs, len(self.towns.discs))[pairs.post]
        town, pair, discs = named.columns.values, named.columns.rows, self.towns.discs
        centres = (discs.xyz - graph.origin).astype(np.float32)
        apart = graph.venue_xyz.take(pairs.place[pair], axis=0, mode="clip") - centres.take(town, axis=0)
        squares = np.einsum("ex,ex->e", apart, apart) / discs.spread_m[town] ** 2
        near = named.with_values(named.values / (1 + squares) ** 2)
        return {"log_near_named": lambda: log_above(near.totals() * (pairs.place >= 0), 0.003)}

    def by_region(self, query: Query) -> Features:
        (text, profile, user, row), history = query.once(self._beliefs), query.history
        own = history.regions.summed(Sparse.summed(text, profile), self.region)
        return {
            **lifts(own, history),
            **of_authors(lifts(history.regions.summed(user, self.region), history), row),
            "best_belief": lambda: query.once(self._named)[1][:, 0].clip(max=1),
        }

    def by_town(self, query: Query) -> Features:
        """[post, slot]: what is known of each of the `named` towns."""
        (towns, beliefs), (text, profile, user, row) = query.once(self._named), query.once(self._beliefs)
        regions, discs = query.history.regions.discs, self.towns.discs
        outside = geo.distance(discs.points, regions.points[self.region]) / regions.spread_m[self.region]
        of_towns = {"log_spread": np.log(discs.spread_m / 1000), "log_outside": np.log1p(outside)}
        return {
            "belief": lambda: beliefs,
            "in_text": lambda: text.at(towns),
            "in_profile": lambda: profile.at(towns),
            "of_user": lambda: user[row].at(towns),
            "is_town": lambda: towns != NONE,
            **{name: lambda each=each: np.append(each, 0)[towns] for name, each in of_towns.items()},
        }

    def _found(self, words: Words) -> Sparse:
        """[text, phrase]: how surely it is there."""
        matches = self.index.find(words)
        return Sparse(matches.phrases, sureness(matches, words), len(self.chances))

    def _mentions(self, query: Query) -> tuple[Sparse, Sparse]:
        profile = self._found(Words.of(query.posts["user_location"]))
        return self._found(query.words), profile.with_values(np.ones_like(profile.values))

    def _beliefs(self, query: Query) -> tuple[Sparse, Sparse, Sparse, np.ndarray]:
        """[post, town] by the text and by the profile; [row, town] by a user's posts, and each post's row of those."""
        (text, profile), (written, row) = query.once(self._mentions), query.terms_of_authors("towns")
        user = Sparse.counting(written, len(self.beliefs)).product(self.beliefs)
        return text.product(self.beliefs), profile.product(self.beliefs), user, row

    def _named(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        text, profile, user, row = query.once(self._beliefs)
        total = Sparse.summed(text, profile, user.shares(1).heaviest(self.slots)[row].scaled(0.3))
        return total.largest(self.slots)

    def _uses(self, posts: pl.DataFrame) -> pl.DataFrame:
        found = (self._found(Words.of(posts[column])).columns for column in ("text", "user_location"))
        return uses_of(Ragged.beside(*found), posts)

    def _train_uses(self, training: TrainingSet) -> pl.DataFrame:
        return self._uses(training.posts)

    def _learned(self, votes: pl.DataFrame, data: Dataset) -> Self:
        """With beliefs that count how often each name was written in its town."""
        phrase, vote, chances = votes["term"].to_numpy(), votes["vote"].to_numpy(), self.chances
        meant = chances.columns.with_values(np.arange(len(chances.values)))[phrase]
        town, place = chances.columns.values[meant.values], votes["landmark"].to_numpy()[meant.rows]
        is_there = (
            geo.distance(self.towns.points[town], points_of(data.landmarks)[place])
            < THERE * self.towns.discs.spread_m[town]
        )
        there = np.bincount(meant.values, vote[meant.rows] * is_there, len(chances.values))
        users = np.bincount(phrase, vote, len(chances))
        beliefs = (there + PRIOR_USERS * chances.values) / (users[chances.columns.rows] + PRIOR_USERS)
        return replace(self, beliefs=chances.with_values(beliefs), users=users.astype(np.float32))


def _phrases(towns: pl.DataFrame) -> tuple[PhraseIndex, Sparse]:
    """The towns' names, and those other names that people write: no airport's code, and no machine's transcription."""
    towns = towns.with_row_index("town")
    others = towns.with_columns(name=pl.col("aliases").str.split("|"), trust=OF_ALIAS).explode("name")
    others = others.filter(pl.col("name").str.contains(r"^\p{Lu}.*\p{Ll}|^[\p{Lo}\s]{2,}$"))
    names = pl.concat([towns.with_columns(trust=1.0), others])
    words = Words.of(names["name"])
    letters = pl.col("name").str.len_chars() + 3 * pl.col("name").str.count_matches(UNSPACED)
    names = names.with_columns(
        key=words.joined(), chance=CHANCE * pl.col("trust") * (letters / SURE_LETTERS).clip(0, 1) ** 2
    )
    names = names.filter(words.keys.lengths > 0).unique(["key", "town"], keep="first", maintain_order=True)
    size = pl.col("trust") ** 4 * (pl.col("population") + 500).sqrt()
    shares = names.select(pl.col("chance") * size / size.sum().over("key")).to_series().to_numpy()
    keys, phrase = np.unique(names["key"].to_numpy(), return_inverse=True)
    chances = Sparse.of_pairs(phrase, names["town"].to_numpy(), (len(keys), towns.height), weights=shares)
    return PhraseIndex.of(
        keys, words.spans(LONGEST).filter(pl.col("first") == pl.min("first").over("text"))["key"].to_numpy()
    ), chances
