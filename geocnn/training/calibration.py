"""Make probabilities mean what they say, on val rows."""

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from geocnn.data.dataset import Dataset
from geocnn.models.base import REST, Model
from geocnn.ranking import logits_of

CELLS = 10_000_000  # logits kept for the search; a few thousand posts settle one number


def temperature(model: Model, val: Dataset) -> float:
    """The divisor of the logits under which the posts' true landmarks are likeliest (Guo et al. 2017)."""
    posts = (val.placed if model.knows_elsewhere else val.labelled).sample(fraction=1, shuffle=True, seed=0)
    kept, truths, done = [], [], 0
    for candidates, logits in logits_of(model, model.encode(posts)):
        right = torch.from_numpy(candidates == posts["landmark"][done : done + len(logits)].to_numpy()[:, None])
        right |= torch.from_numpy(candidates == REST) & ~right.any(dim=1, keepdim=True)
        right &= logits.isfinite()
        kept.append(logits[right.any(dim=1)])
        truths.append(logits[right])
        done += len(logits)
        if done * logits.shape[1] > CELLS:
            break
    logits, truth = torch.cat(kept), torch.cat(truths)
    if not len(truth):
        return 1.0

    def surprise(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        # The weak pull towards 1 keeps a handful of val rows, all right, from making the model certain.
        return float((torch.logsumexp(logits * scale, dim=1) - truth * scale).sum()) + log_temperature**2

    return float(np.exp(minimize_scalar(surprise, bounds=(-3, 5), options={"xatol": 0.01}).x))
