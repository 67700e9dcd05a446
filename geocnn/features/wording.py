"""What a post's n-grams say of where it is: an SVM's scores, and the votes of telling words."""

from dataclasses import dataclass

import numpy as np

from geocnn.data.dataset import AWAY
from geocnn.features.bag import Bag
from geocnn.features.compiled import kernel
from geocnn.features.opinion import Opinion
from geocnn.features.ragged import Ragged, span
from geocnn.features.sparse import Sparse
from geocnn.features.svm import Svm

PASSES = 5
SMALLEST = 0.02  # of the SVM's weights that are kept
SHARPNESS = 6  # makes an SVM's margins roughly log odds
LEAST_SHARE = 0.03  # of a word's posts, for it to vote for their landmark


@dataclass(frozen=True)
class Wording:
    svm: Svm
    # [word or pair of words, landmark]: its squared share of their posts. One rare word can settle a post,
    # which an SVM, weighing it among hundreds of n-grams, barely notices.
    telling: Sparse
    away: np.ndarray  # [gram]: naive Bayes's log odds that a post with it is from elsewhere

    @staticmethod
    def fit(bag: Bag, matrix: Sparse, labels: np.ndarray, rows: np.ndarray, c: float) -> "Wording":
        """Learn from these `rows` of a matrix that `bag` has encoded."""
        learned = np.full(len(labels), -1)
        learned[rows] = labels[rows]
        words = bag.words_of(matrix)
        shares = Sparse.of_pairs(words.values, learned[words.rows], (matrix.width, int(labels.max()) + 1)).shares(1)
        telling = shares.holding(shares.values**2).where(shares.values > LEAST_SHARE)
        return Wording(
            Svm.fit(matrix, labels, rows, c, PASSES, SMALLEST),
            telling,
            _log_odds(matrix, learned == AWAY, learned >= 0),
        )

    def judge(self, bag: Bag, blocks: tuple[Ragged, ...]) -> tuple[Opinion, Sparse, list[np.ndarray]]:
        """The SVM's opinion, the telling words' votes, and how far the n-grams point elsewhere."""
        matrix = bag.encode(blocks)
        opinion = Opinion(self.svm.classes, SHARPNESS * self.svm.scores(matrix))
        told = Sparse.counting(bag.words_of(matrix), matrix.width).product(self.telling)
        return opinion, told, [*_odds_summary(matrix.arrays, self.away)]


def _log_odds(matrix: Sparse, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    if not (these.any() and those.any()):
        return np.zeros(matrix.width, np.float32)
    sides = Sparse.of_pairs(np.select([these, those], [0, 1], -1), np.arange(len(matrix)), (2, len(matrix)))
    counts, posts = sides.dense_product(matrix.holding(np.ones_like(matrix.values))), sides.totals()[:, None]
    rates = np.log((counts + posts / posts.sum()) / posts)
    return rates[0] - rates[1]


@kernel
def _odds_summary(matrix: tuple, odds: np.ndarray) -> np.ndarray:
    """[3, post]: the weighted sum of a post's log odds, the highest, and the lowest."""
    offsets, columns, values = matrix
    summary = np.zeros((3, len(offsets) - 1), np.float32)
    for post in range(len(offsets) - 1):
        total = high = low = np.float32(0)
        for at in span(offsets, post):
            one = odds[np.uint32(columns[at])]
            total, high, low = total + one * values[at], max(high, one), min(low, one)
        summary[0, post], summary[1, post], summary[2, post] = total, high, low
    return summary
