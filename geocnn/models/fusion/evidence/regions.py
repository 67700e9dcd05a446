"""Which part of the map a post's words belong to, which is what can be told of a stranger.

Whole-post n-grams learn users by heart. Here each user has one vote a word, spread over the regions where they wrote
it and smoothed over the map. With a context, all the words that the user has written count too.
"""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import polars as pl

from geocnn.kernels.hashing import KeyIndex
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.models.fusion.evidence.region_votes import by_region, is_handle, of_authors
from geocnn.models.fusion.evidence.terms import TermEvidence
from geocnn.models.fusion.history import History
from geocnn.models.fusion.pairs import Features
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.regions import Regions, weighted_rows
from geocnn.text.tokens import Tokens, tokenize

SMOOTHING_USERS = 5  # users' worth of the overall shares, added to each word's
KEPT_WORDS = 8000  # the most telling


@dataclass(frozen=True, eq=False)
class RegionEvidence(TermEvidence):
    # [word, width, region + 1]: the log of its share there over everybody's, weighted by how far they differ;
    # and last, the square of that weight.
    lifts: np.ndarray

    @staticmethod
    def keys(posts: pl.DataFrame, tokens: Tokens) -> Ragged:
        """The words of each post's text and, apart from those, of its profile location."""
        location = tokenize(posts["user_location"]).keys
        return Ragged.beside(tokens.keys.where(~is_handle(tokens)), location.with_values(~location.values))

    @staticmethod
    def learn(votes: pl.DataFrame, regions: Regions) -> dict[str, Any]:
        votes = votes.filter(pl.sum("vote").over("term") > 1.5)  # one person's word is theirs, not a region's
        words, counts = by_region(votes, regions)
        tables = []
        for width in regions.widths:
            smooth = regions.smoothed(counts, width)
            overall = (smooth.sum(axis=0) + 1e-9) / (smooth.sum() + 1e-9 * len(regions))
            shares = (smooth + SMOOTHING_USERS * overall) / (smooth.sum(axis=1, keepdims=True) + SMOOTHING_USERS)
            lifts = np.log(shares / overall)
            departure = (shares * lifts).sum(axis=1, keepdims=True).clip(0)
            tables.append(np.hstack([(lifts - (lifts @ overall)[:, None]) * departure, departure**2]))
        kept = np.argsort(-tables[0][:, -1], kind="stable")[:KEPT_WORDS]
        lifts = np.stack([table[kept] for table in tables], axis=1, dtype=np.float32)
        return {"known": KeyIndex(words.keys[kept]), "lifts": lifts}

    def by_region(self, query: Query) -> Features:
        written, row = query.terms_of_authors("regions")
        of_user = self._features(written, query.history)
        of_user["log_words"] = lambda: np.log1p(written.lengths, dtype=np.float32)
        return self._features(self.terms(query), query.history) | of_authors(of_user, row)

    def _features(self, words: Ragged, history: History) -> Features:
        found: Features = {}
        for width, lift in zip(history.regions.widths, self._scores(words), strict=True):
            found[f"lift_{width}"] = partial(np.asarray, lift)
            if history.has_cells and width == "wide":
                found[f"behind_best_{width}"] = partial(_behind_best, lift)
        return found

    def _scores(self, words: Ragged) -> np.ndarray:
        """[width, row, region]: the sum of each row's lifts, over the size that such a sum has by chance."""
        table = self.lifts.reshape(len(self.lifts), prod(self.lifts.shape[1:]))
        sums = weighted_rows(Sparse.counting(words, len(table)), table)
        sums = sums.reshape(len(words), *self.lifts.shape[1:]).transpose(1, 0, 2)
        return sums[:, :, :-1] / np.sqrt(sums[:, :, -1:] + np.float32(0.1))


def _behind_best(lift: np.ndarray) -> np.ndarray:
    return lift - lift.max(axis=1, keepdims=True)
