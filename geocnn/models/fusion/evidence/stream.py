"""Where the other geotagged rows of the input are, around a post's time. It speaks only with a context."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geocnn.data.fields import DAY, HOUR, NO_TIME, post_keys
from geocnn.kernels.sparse import Sparse
from geocnn.kernels.timeline import Timeline
from geocnn.models.fusion.context import Context
from geocnn.models.fusion.evidence.base import EvidenceSource, log_above
from geocnn.models.fusion.pairs import Features, Pairs
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Votes
from geocnn.sentinels import NONE


@dataclass(frozen=True, eq=False)
class Stream(EvidenceSource):
    reads_context = True

    spans_s: dict[str, int] = field(default_factory=lambda: {"3h": 3 * HOUR, "7d": 7 * DAY})
    voters: int = 32  # rows, the nearest in time, which share one vote

    def candidates(self, query: Query) -> Votes:
        return {"meanwhile": partial(self._meanwhile, query)}

    def features(self, query: Query, pairs: Pairs) -> Features:
        time, counts = query.visits.time, np.zeros((len(self.spans_s), len(pairs.place)), np.float32)
        if query.context:
            tagged, timeline = query.context.tagged, query.context.once(self._timeline)
            rows = pairs.places.with_values(pairs.place % tagged.place_rows)
            counts = timeline.around(time, time != NO_TIME, rows, only_before=query.is_past)
            if not query.is_past:
                own = tagged.keys.find(post_keys(query.posts))
                counts = np.maximum(counts - (pairs.place == pairs.of_post(np.append(tagged.place, NONE)[own])), 0)
        found: Features = {
            "is_past": lambda: np.full(len(time), query.is_past),
            "is_all": lambda: np.full(len(time), query.context is not None and not query.is_past),
        }
        return found | {
            f"log_count_{span}": partial(log_above, count, 0.1)
            for span, count in zip(self.spans_s, counts, strict=True)
        }

    def _meanwhile(self, query: Query) -> Sparse:
        """[post, landmark]: the places of the rows just before the post and, unless `is_past`, just after it."""
        time, landmarks = query.visits.time, query.history.visits.landmarks
        if not (query.context and len(query.context.tagged.time)):
            return Sparse.one_hot(np.full(len(time), NONE), landmarks)
        tagged, steps = query.context.tagged, np.arange(self.voters if query.is_past else self.voters // 2)
        voters = np.searchsorted(tagged.time, time)[:, None] - 1 - steps
        if not query.is_past:  # none of the post's own second, which it may be itself
            voters = np.hstack([voters, np.searchsorted(tagged.time, time, "right")[:, None] + steps])
        is_usable = (voters >= 0) & (voters < len(tagged.time)) & (time != NO_TIME)[:, None]
        places = np.where(is_usable, tagged.place.take(voters, mode="clip"), NONE)
        return Sparse.evenly(places, np.full(places.shape, 1 / self.voters), landmarks)

    def _timeline(self, context: Context) -> Timeline:
        tagged = context.tagged
        time, place = (values[tagged.time != NO_TIME] for values in (tagged.time, tagged.place))
        return Timeline(time, place % tagged.place_rows, tagged.place_rows, [*self.spans_s.values()])
