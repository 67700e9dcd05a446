"""What a post's n-grams and fields say of its place: a linear SVM, the votes of telling words, and naive Bayes."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np

from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.kernels.sparse import Sparse
from geocnn.kernels.svm import Svm
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.evidence.class_scores import ClassScores
from geocnn.models.fusion.evidence.crowd import tallies
from geocnn.models.fusion.evidence.region_votes import lifts
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import Holdout, TrainingSet
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.models.fusion.vectorizer import Vectorizer
from geocnn.sentinels import ELSEWHERE, NONE

PASSES = 5  # of the SVM over the posts
SMALLEST_WEIGHT = (1000, 5000), (0.02, 0.05)  # that the SVM keeps, by its posts: with few, each weight counts
LEAST_SHARE = 0.1  # of a word's posts, for it to vote for their landmark
FEWEST_CELLS, MOST_CELLS, CELLS_BY_POSTS = 127, 383, 8_000_000  # that are classes: more where posts are few
HIDDEN_SHARE = 0.03  # of the small landmarks, hidden in each holdout


@dataclass(frozen=True, eq=False)
class NgramEvidence(EvidenceSource):
    vectorizer: Vectorizer
    svm: Svm
    # [word n-gram, landmark]: the landmark's squared share of its posts. One rare word can settle a post,
    # which an SVM, weighing it among hundreds of n-grams, barely notices.
    word_votes: Sparse
    elsewhere_odds: np.ndarray  # [gram]: naive Bayes's log odds that a post with it is at no landmark
    sharpness: float = 6  # makes the SVM's margins roughly log odds
    favourites: int = 16  # landmarks that get the SVM's vote
    vote_damping: float = 1  # added to the words' total, so that weak words cast less than a vote

    @classmethod
    def fit(cls, data: Dataset, history: History, config: Config) -> Self:
        posts = data.with_targets
        vectorizer = Vectorizer.fit(posts, data.timezone, config.extra)
        matrix, labels = vectorizer.encode_all(posts), posts["landmark"].to_numpy()
        return cls(vectorizer, **_learn(vectorizer, matrix, labels, np.arange(posts.height), config.svm_c, history))

    def refit(self, holdout: Holdout, history: History) -> Self:
        """A few small landmarks are left out, to be known by their visits alone, as are those that `update` adds."""
        training, labels = holdout.training, holdout.training.posts["landmark"].to_numpy()
        landmarks, sizes = np.unique(labels, return_counts=True)
        hidden = landmarks[(training.random.random(len(sizes)) < HIDDEN_SHARE) & (sizes < len(labels) * HIDDEN_SHARE)]
        rows = holdout.known[~np.isin(labels[holdout.known], hidden)]
        rows = rows if len(rows) else holdout.known
        matrix = training.once(self._train_matrix)
        return replace(self, **_learn(self.vectorizer, matrix, labels, rows, training.config.svm_c, history))

    def candidates(self, query: Query) -> Votes:
        return {
            "words": lambda: query.once(self._votes).shares(self.vote_damping),
            "likeliest": lambda: query.once(self._scores).likeliest(query.allowed, self.favourites),
        }

    def by_region(self, query: Query) -> Features:
        if not (history := query.history).has_cells:
            return {}
        votes = Sparse.summed(*(votes() for votes in self.candidates(query).values()))
        return lifts(history.regions.summed(votes, history.regions.of_place), history)

    def features(self, query: Query, pairs: Pairs) -> Features:
        votes = query.once(self._votes)
        strength = cache(lambda: votes.at(pairs.places))
        return query.once(self._scores).features(query, pairs) | {
            "word_share": lambda: strength() / pairs.of_post(votes.totals() + 0.1),
            "log_word_votes": lambda: log_above(strength(), 0.01),
            "log_best_word_votes": lambda: log_above(pairs.best(strength()), 0.01),
            "elsewhere_odds_sum": lambda: query.once(self._odds)[0],
            "elsewhere_odds_max": lambda: query.once(self._odds)[1],
            "elsewhere_odds_min": lambda: query.once(self._odds)[2],
        }

    def _train_matrix(self, training: TrainingSet) -> Sparse:
        return self.vectorizer.encode_all(training.posts)

    def _matrix(self, query: Query) -> Sparse:
        return self.vectorizer.encode(query.posts, query.tokens)

    def _scores(self, query: Query) -> ClassScores:
        return ClassScores(self.svm.classes, self.svm.scores(query.once(self._matrix).scaled(self.sharpness)))

    def _votes(self, query: Query) -> Sparse:
        matrix = query.once(self._matrix)
        return Sparse.counting(self.vectorizer.tfidf.words_of(matrix), matrix.width).product(self.word_votes)

    def _odds(self, query: Query) -> np.ndarray:
        return query.once(self._matrix).summary(self.elsewhere_odds)


def _learn(
    vectorizer: Vectorizer, matrix: Sparse, labels: np.ndarray, rows: np.ndarray, c: float, history: History
) -> dict[str, Any]:
    """The tables of an NgramEvidence, from these `rows` of a TF-IDF matrix."""
    seen = np.full(len(labels), NONE)
    seen[rows] = labels[rows]
    words, is_unlisted = vectorizer.tfidf.words_of(matrix), history.is_unlisted[seen]
    shares = Sparse.of_pairs(words.values, seen[words.rows], (matrix.width, int(labels.max()) + 1)).shares(1)
    return {
        "svm": Svm.fit(matrix, _classes(labels, history), rows, c, PASSES, np.interp(len(rows), *SMALLEST_WEIGHT)),
        "word_votes": shares.with_values(shares.values**2).where(shares.values > LEAST_SHARE),
        "elsewhere_odds": _log_odds(matrix, is_unlisted, (seen >= 0) & ~is_unlisted),
    }


def _classes(labels: np.ndarray, history: History) -> np.ndarray:
    """Only the cells that most people post from are classes. The others are someone's own, and count as ELSEWHERE."""
    visitors = history.once(tallies)[1]
    is_private, public = history.is_unlisted.copy(), np.clip(CELLS_BY_POSTS // len(labels), FEWEST_CELLS, MOST_CELLS)
    is_private[history.cells[np.argsort(-visitors[history.cells], kind="stable")[:public]]] = False
    return np.where(is_private[labels], ELSEWHERE, labels)


def _log_odds(matrix: Sparse, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """[gram]: how much commoner it is among `these` rows than among `those`, each a mask."""
    if not (these.any() and those.any()):
        return np.zeros(matrix.width, np.float32)
    sides = Sparse.of_pairs(np.select([these, those], [0, 1], NONE), np.arange(len(matrix)), (2, len(matrix)))
    counts, posts = sides.dense_product(matrix.with_values(np.ones_like(matrix.values))), sides.totals()[:, None]
    rates = np.log((counts + posts / posts.sum()) / posts)
    return rates[0] - rates[1]
