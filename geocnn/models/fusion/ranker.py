"""The small network that scores each place on a post's shortlist."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from geocnn.kernels.pair_scores import pair_scores


@dataclass(frozen=True)
class RankerShape:
    hidden: int  # units of the first layer
    middle: int  # and of the second


class Standardise(nn.Module):
    """Gives each feature mean 0 and spread 1. One that never varied in training is ignored."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean, self.scale = nn.Buffer(torch.zeros(features)), nn.Buffer(torch.ones(features))

    def measure(self, examples: np.ndarray) -> None:
        """Take the means and spreads from examples [..., feature]."""
        spread, mean = torch.std_mean(torch.from_numpy(examples).float().flatten(0, -2), dim=0, correction=0)
        self.mean[:] = mean
        self.scale[:] = torch.where(spread > 1e-4, 1 / spread.clamp(0.05), 0)

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(-self.mean * self.scale, features, self.scale)


class Ranker(nn.Module):
    def __init__(self, pair_features: int, post_features: int, shape: RankerShape) -> None:
        super().__init__()
        self.pair_scale, self.post_scale = Standardise(pair_features), Standardise(post_features)
        self.of_pair, self.of_post = nn.Linear(pair_features, shape.hidden), nn.Linear(post_features, shape.hidden)
        self.middle, self.score = nn.Linear(shape.hidden, shape.middle), nn.Linear(shape.middle, 1)
        self.off_list = nn.Linear(2 * shape.hidden, 3)  # from ELSEWHERE's pair, and the mean of a post's pairs

    def forward(self, pairs: Tensor, posts: Tensor, post: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Scores [pair], and three more for each post: of ELSEWHERE, of REST, and of what the screen did not pass.

        `pairs` and `posts` have a row of features each. `post` [pair] and `offsets` say whose the pairs are; a post's
        last is that of ELSEWHERE.
        """
        # Standardising is linear, so it folds into the first layer, and the many pairs are read only once.
        first = self.of_pair.weight * self.pair_scale.scale
        first_bias = self.of_post(self.post_scale(posts)) + self.of_pair(-self.pair_scale.mean * self.pair_scale.scale)
        # So is `off_list`, whose two halves ride along as six more rows of the second layer.
        second = torch.cat([self.middle.weight, *self.off_list.weight.chunk(2, dim=1)])
        weights = first_bias, first, second, pad(self.middle.bias, (0, 6)), self.score.weight[0]
        layers = _fused if first.is_cpu and not torch.is_grad_enabled() else _layer_by_layer
        scores, of_last, of_mean = layers(pairs, post, *weights).split([1, 3, 3])
        totals = of_mean.new_zeros(3, len(posts)).scatter_add(1, post.expand(3, -1), of_mean)
        off_list = of_last.index_select(1, offsets[1:] - 1) + totals / offsets.diff()
        return scores[0] + self.score.bias, off_list.T + self.off_list.bias


def _layer_by_layer(
    pairs: Tensor, post: Tensor, of_post: Tensor, first: Tensor, second: Tensor, bias: Tensor, last: Tensor
) -> Tensor:
    """As `pair_scores` describes."""
    hidden = torch.addmm(of_post.index_select(0, post), pairs, first.T).relu_()
    middle, extra = torch.addmm(bias[:, None], second, hidden.T).tensor_split([len(last)])
    return torch.cat([last[None] @ middle.relu(), extra])


def _fused(pairs: Tensor, *others: Tensor) -> Tensor:
    """The same in one kernel."""
    return torch.from_numpy(pair_scores(pairs.T.contiguous().numpy(), *(each.numpy() for each in others)))
