"""The precision that can be promised for an answer, judged by held-out posts of the same kind.

A model that is right 9 times in 10 on its regulars' old posts may be far worse on a stranger's, or on next month's.
So posts are told apart by whether the model knows their user, and by how long after its history they were written.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

THRESHOLDS = 1 - np.geomspace(0.5, 0.0005, 80)  # from one half, so that no answer is likelier wrong than right
Z = 1.645  # a one-sided 95% bound
LUCK = 0.0005  # share of the posts that is added as misses: a very few sure answers may be right by a fluke
MOST_ROWS = 200_000


@dataclass(frozen=True)
class HeldOut:
    """A model's first answers to posts that it had not learned from. Each array has a row a post."""

    confidence: np.ndarray  # the answer's probability
    right: np.ndarray
    is_stranger: np.ndarray  # the model had no other post of the user
    days_outside: np.ndarray  # of the model's period
    group: np.ndarray  # posts of one group tend to be right or wrong together

    @staticmethod
    def empty() -> "HeldOut":
        return HeldOut(*(np.empty(0, kind) for kind in (np.float32, bool, bool, np.float32, np.int16)))

    def extended(self, more: "HeldOut") -> "HeldOut":
        names = (field.name for field in fields(self))
        return HeldOut(*(np.concatenate([getattr(self, name), getattr(more, name)])[-MOST_ROWS:] for name in names))

    def supported(self, confidence: np.ndarray, is_stranger: np.ndarray, days_outside: np.ndarray) -> np.ndarray:
        """[post]: the highest precision at which an answer of this confidence may be given to a post of this kind."""
        long_after, table = self._table
        # A post without a time may well be a new one.
        is_later = (days_outside > 0) | (np.isnan(days_outside) & (long_after > 0))
        age = is_later.astype(np.intp) + (days_outside > long_after)
        supported = table[is_stranger.astype(np.intp), age, np.searchsorted(THRESHOLDS, confidence, "right")]
        # When a known user's habits change, their many posts fail together, and no average over others covers that.
        return np.where(is_later & ~is_stranger, np.minimum(supported, confidence), supported).astype(np.float32)

    @cached_property
    def _table(self) -> tuple[float, np.ndarray]:
        """The days from which a post counts as long after, and the precision by [is_stranger, age, thresholds passed].

        The ages are: within the period, after it, and long after it. None is trusted more than the one before.
        """
        is_later = self.days_outside > 0
        long_after = float(np.median(self.days_outside[is_later])) if is_later.any() else 0.0
        ages = ~is_later, is_later, is_later & (self.days_outside >= long_after)
        bounds = np.array([[self._bounds(age & (self.is_stranger == kind)) for age in ages] for kind in (False, True)])
        best_so_far = np.maximum.accumulate(np.pad(bounds, ((0, 0), (0, 0), (1, 0))), axis=2)
        return long_after, np.minimum.accumulate(best_so_far, axis=1)

    def _bounds(self, rows: np.ndarray) -> np.ndarray:
        """[threshold]: a lower confidence bound on the precision of these rows' answers at or above it."""
        confidence, right = self.confidence[rows], self.right[rows]
        passed = np.searchsorted(THRESHOLDS, confidence, "right")
        _, group = np.unique(self.group[rows], return_inverse=True)

        def totals(weights: np.ndarray | None) -> np.ndarray:
            """[threshold, group]: the sum over the posts that pass."""
            sums = np.zeros((len(THRESHOLDS) + 1, group.max(initial=0) + 1))
            np.add.at(sums, (passed, group), 1 if weights is None else weights)
            return sums[::-1].cumsum(axis=0)[::-1][1:]

        answered, hits = totals(None), totals(right)
        count = answered.sum(axis=1).clip(1)
        bound = _wilson(hits.sum(axis=1) / (count + LUCK * len(right)), _effective_count(answered, hits))
        claimed = totals(confidence).sum(axis=1) / count  # luckier than the model expects is not to be counted on
        # The least sure of the answers must themselves have been right more often than not.
        bands = ((confidence >= low) & (confidence < low + 0.1) for low in THRESHOLDS)
        is_sound = np.array([2 * right[band].sum() >= band.sum() for band in bands])
        return np.minimum(bound, claimed) * is_sound


def _effective_count(answered: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """[threshold]: how many independent posts would give as steady a precision as these [threshold, group] do."""
    count = answered.sum(axis=1).clip(1)
    precision = (hits.sum(axis=1) + 0.5) / (count + 1)
    variance = np.square(hits - precision[:, None] * answered).sum(axis=1) / count**2
    return np.minimum(count, precision * (1 - precision) / (variance + 1e-12))


def _wilson(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The lower end of Wilson's interval."""
    pull = Z**2 / count
    return (share + pull / 2 - np.sqrt(share * (1 - share) * pull + pull**2 / 4)) / (1 + pull)
