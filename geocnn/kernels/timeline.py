"""How many events lie near a moment, each counting exp(-gap / span).

Each event stores the faded sum of all events up to it, and of all from it on. The sum around any moment then
takes just the event before it and the event after it, however many there are.
"""

from collections.abc import Sequence

import numpy as np

from geocnn.kernels.compiler import kernel
from geocnn.kernels.ragged import Ragged, row_range

BEFORE, AFTER = 0, 1
FADED_OUT = 30  # spans, past which nothing is left; exp is slow on its way to 0


class Timeline:
    def __init__(self, times: np.ndarray, rows: np.ndarray, count: int, spans: Sequence[float]) -> None:
        """Events at rising `times`, each in one of `count` rows."""
        grouped = Ragged.grouped(times, rows, count)
        self.times, self.offsets, self.spans = grouped.values, grouped.offsets, np.array(spans, np.float64)
        self.sums = _running_sums(self.offsets, self.times, self.spans)

    def around(self, moments: np.ndarray, is_asked: np.ndarray, rows: Ragged, only_before: bool = False) -> np.ndarray:
        """[span, entry]: the faded sum of the events in each of a moment's `rows`; 0 unless `is_asked`."""
        in_order = np.flatnonzero(is_asked)[np.argsort(moments[is_asked])]
        gaps, sums = _nearest_events(self.offsets, self.times, self.sums, moments, in_order, rows.values, rows.offsets)
        fading = gaps[:, None] * (-1 / self.spans).astype(np.float32)[:, None]
        sums *= np.exp(np.maximum(fading, -FADED_OUT, out=fading), out=fading)
        return sums[BEFORE] if only_before else sums[BEFORE] + sums[AFTER]


@kernel
def _running_sums(offsets: np.ndarray, times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """[event, side, span]: the event itself, and those of its row on that side of it, faded."""
    sums = np.ones((len(times), 2, len(spans)), np.float32)
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        for span, seconds in enumerate(spans):
            for at in range(start + 1, end):
                sums[at, BEFORE, span] += sums[at - 1, BEFORE, span] * np.exp((times[at - 1] - times[at]) / seconds)
            for at in range(end - 2, start - 1, -1):
                sums[at, AFTER, span] += sums[at + 1, AFTER, span] * np.exp((times[at] - times[at + 1]) / seconds)
    return sums


@kernel
def _nearest_events(
    offsets: np.ndarray,
    times: np.ndarray,
    sums: np.ndarray,
    moments: np.ndarray,
    in_order: np.ndarray,
    rows: np.ndarray,
    ends: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Of the nearest event on each side: its gap [side, entry] and its sums [side, span, entry]."""
    gaps, found = np.zeros((2, len(rows)), np.float32), np.zeros((2, sums.shape[2], len(rows)), np.float32)
    next_event = offsets[:-1].copy()  # of each row; as the moments come in order, it seldom has to move
    for asked in in_order:
        moment = moments[asked]
        for entry in row_range(ends, asked):
            row = np.uint32(rows[entry])
            start, end, after = offsets[row], offsets[row + 1], next_event[row]
            if after < end and times[after] < moment:
                after = next_event[row] = after + np.searchsorted(times[after:end], moment)
            for side in (BEFORE, AFTER):
                event = after - 1 + side
                if start <= event < end:
                    gaps[side, entry] = abs(times[np.uint64(event)] - moment)
                    for span in range(sums.shape[2]):
                        found[side, span, entry] = sums[np.uint64(event), side, span]
    return gaps, found
