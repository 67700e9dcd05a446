"""The two papers' measures."""

import numpy as np

from geocnn import geo

KS = (1, 5, 10, 20)


def errors_m(truth: np.ndarray, ranked: np.ndarray, points: np.ndarray) -> np.ndarray:
    """[post, k]: metres from the true landmark to the nearest of the first k + 1 answers."""
    known = (truth >= 0) & (ranked[:, 0] >= 0)
    metres = geo.distance(points[truth[known], None], points[ranked[known]])
    return np.minimum.accumulate(np.where(ranked[known] >= 0, metres, np.inf), axis=1)


def scores(truth: np.ndarray, ranked: np.ndarray, points: np.ndarray) -> dict[str, float | None]:
    """Accuracy@k and distances. A landmark that the model cannot name is a miss."""
    hits, metres = ranked == truth[:, None], errors_m(truth, ranked, points)
    return {
        "posts": len(truth),
        **{f"accuracy@{k}": float(hits[:, :k].any(axis=1).mean()) for k in KS},
        "mean_distance_m": float(metres[:, 0].mean()) if len(metres) else None,
        "median_distance_m": float(np.median(metres[:, 0])) if len(metres) else None,
    }
