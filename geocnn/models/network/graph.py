"""Cao et al.'s network (their Figure 2), as a sparse matrix for each kind of link. building.py fills it.

Users write posts. Accounts are people on the venues' own network, who write tips and become mayors. A spot is a
distinct point. Tips are kept only as their links (account to venue, word to venue), so no tip or post is.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from geocnn.data.fields import post_keys
from geocnn.kernels.hashing import EMPTY, KeyIndex, keys_of
from geocnn.kernels.ragged import Ragged
from geocnn.kernels.sparse import Sparse
from geocnn.sentinels import NONE
from geocnn.text.tokens import Tokens

VENUE, SPOT = 0, 1  # the columns of `Graph.own`


@dataclass(frozen=True)
class WalkStart:
    """Where the walks of some posts begin, and what each post has itself put into the graph. A row a post."""

    user: np.ndarray
    account: np.ndarray
    words: Sparse
    own_venue: np.ndarray  # NONE unless the post serves as a tip
    own_spot: np.ndarray  # NONE unless its point is in the graph

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: np.ndarray | slice) -> "WalkStart":
        return WalkStart(*(values[rows] for values in vars(self).values()))


def _no_nodes() -> dict[str, KeyIndex]:
    return {kind: KeyIndex() for kind in ("user", "account", "spot")}


@dataclass(frozen=True)
class Graph:
    words: KeyIndex
    posts_are_tips: bool  # as they are where there is no table of tips
    shared_ids: bool  # without anchors, an id means the same person on both networks
    origin: np.ndarray  # of the xyz below: near the city, so that float32 keeps centimetres
    nodes: dict[str, KeyIndex] = field(default_factory=_no_nodes)
    links: dict[str, Sparse] = field(default_factory=dict)  # [source node, target node]
    spot_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    venue_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    visits: KeyIndex = field(default_factory=KeyIndex)  # the posts and check-ins that it has
    # [visit, 2]: the venue that it is a tip of, and its spot. One more row, that of NONE, has neither.
    own: np.ndarray = field(default_factory=lambda: np.full((1, 2), NONE, np.int32))

    def emptied(self) -> "Graph":
        """With the same words, and no nodes or links."""
        return Graph(self.words, self.posts_are_tips, self.shared_ids, self.origin)

    def start(self, posts: pl.DataFrame, tokens: Tokens) -> WalkStart:
        """Look up canonical posts, given the tokens of their texts."""
        authors = keys_of(posts["user_id"])
        own_venue, own_spot = self.own[self.visits.find(post_keys(posts))].T.astype(np.int64, order="C")
        user, account = self.nodes["user"].find(authors), self.nodes["account"].find(self.own_account(authors))
        return WalkStart(user, account, self.words_in(tokens), own_venue, own_spot)

    def walk(self, start: WalkStart, path: tuple[str, ...]) -> Sparse:
        """[post, node]: the number of walks along `path`, but for those over a link that the post itself made."""
        walks = start.words if path[0] == "tip_word" else Sparse.one_hot(start.user, len(self.nodes["user"]))
        for link in path:
            walks = walks.product(self.links[link], less=self._over_own_link(start, link, walks))
        return walks

    def has(self, path: tuple[str, ...]) -> bool:
        """Whether anything at all can be reached along `path`."""
        nodes = len(self.links[path[0]])
        walks = Sparse.counting(Ragged(np.arange(nodes), np.array([0, nodes])), nodes)  # one row, from every node
        for link in path:
            walks = walks.product(self.links[link])
        return len(walks.values) > 0

    def own_account(self, users: np.ndarray) -> np.ndarray:
        """The key of each user's own account, which holds their posts where these serve as tips."""
        return users if self.shared_ids else np.where(users == EMPTY, EMPTY, ~users)

    def words_in(self, tokens: Tokens) -> Sparse:
        """[text, word]: whether the text contains it."""
        return self.words.present_in(tokens.keys)

    def _over_own_link(self, start: WalkStart, link: str, walks: Sparse) -> Sparse | None:
        """[post, node]: how many of the `walks` would go on over a `link` that the post made; None if none can."""
        source, target = (start.user, start.own_spot) if link == "geotag" else (start.account, start.own_venue)
        if link not in ("tip", "tip_word", "geotag") or (target == NONE).all():
            return None
        counts = walks.totals() if link == "tip_word" else walks.at(source[:, None])[:, 0]
        return Sparse.one_hot(target, self.links[link].width).with_values(counts[target != NONE])
