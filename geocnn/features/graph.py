"""Cao et al.'s network (their Figure 2), as a sparse matrix for each kind of link.

Users write posts. Accounts are people on the venues' own network, who write tips and become mayors.
Tips are folded into their links (account to venue, word to venue), so that no tip or post is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.landmarks import points_of
from geocnn.data.piles import Pile
from geocnn.features.fields import post_keys, visit_keys
from geocnn.features.keys import EMPTY, Index, distinct_in_rows, join, keys_of
from geocnn.features.ragged import Ragged
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import Tokens, tokenize

ENDS = {
    "friend": ("user", "user"),
    "account_friend": ("account", "account"),
    "anchor": ("user", "account"),
    "checkin": ("user", "venue"),
    "mayor": ("account", "venue"),
    "tip": ("account", "venue"),
    "tip_word": ("word", "venue"),
    "geotag": ("user", "spot"),
}
COUNTED = ("checkin", "tip", "tip_word", "geotag")  # of the others, a link that is listed twice is one link

Edges = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Start:
    """Where the walks of some posts begin, and what each post has itself put into the graph."""

    user: np.ndarray
    account: np.ndarray
    words: Sparse
    own_venue: np.ndarray  # -1 unless the post serves as a tip
    own_spot: np.ndarray  # -1 unless its point is in the graph

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: np.ndarray | slice) -> "Start":
        return Start(*(values[rows] for values in vars(self).values()))


def _spot_keys(points: np.ndarray) -> np.ndarray:
    return join(*np.ascontiguousarray(points.T).view(np.uint64))


def _no_nodes() -> dict[str, Index]:
    return {kind: Index() for kind in ("user", "account", "spot")}  # a spot is a distinct point


@dataclass(frozen=True)
class Graph:
    words: Index
    posts_are_tips: bool
    shared_ids: bool  # without anchors, an id means the same person on both networks
    origin: np.ndarray  # near the city, so that float32 keeps centimetres
    nodes: dict[str, Index] = field(default_factory=_no_nodes)
    links: dict[str, Sparse] = field(default_factory=dict)
    spot_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    venue_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    visits: Index = field(default_factory=Index)  # the posts and check-ins that it has
    own: np.ndarray = field(default_factory=lambda: np.full((1, 2), -1, np.int32))  # [visit]: venue and spot; then none

    @staticmethod
    def empty(config: Config, data: Dataset) -> "Graph":
        """A graph with the vocabulary of `data`, and no links yet."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        tokens = tokenize(pl.concat([data.posts["text"], data.network["tips"]["text"]]))
        stop_words = list(ENGLISH_STOP_WORDS) * config.stop_words
        content = tokens.words.str.contains(r"^[@#]?\w") & ~tokens.words.is_in(stop_words)
        words = Index.of(distinct_in_rows(tokens.keys.where(content.to_numpy())), config.path_min_count)
        origin = geo.cartesian(geo.middle(points_of(data.landmarks)))
        return Graph(words, data.network["tips"].is_empty(), data.network["anchors"].is_empty(), origin)

    def emptied(self) -> "Graph":
        return Graph(self.words, self.posts_are_tips, self.shared_ids, self.origin)

    def extended(self, data: Dataset) -> "Graph":
        """With the links of `data` too. Its landmarks begin with those that the graph has."""
        visits = data.visits.with_columns(key=visit_keys(data))
        number = self.visits.find(visits["key"].to_numpy())
        is_tip = self.posts_are_tips & (visits["text"].is_not_null() & (visits["landmark"] >= 0)).to_numpy()
        # A post that was from elsewhere, and is now at a landmark, adds its tip and nothing else.
        visits = visits.with_columns(is_new=number < 0).filter((number < 0) | (is_tip & (self.own[number, 0] < 0)))
        # A visit is where its coordinates say, or else at its landmark.
        at, venues = visits["landmark"].to_numpy(), points_of(data.landmarks)
        points = np.where(visits["lat"].is_null().to_numpy()[:, None], venues[at.clip(0)], points_of(visits))
        spots = _spot_keys(points)
        tipped = np.where(self.posts_are_tips & visits["text"].is_not_null().to_numpy(), at, -1).clip(-1)

        nodes, links = self._linked(self._edges(data, visits, spots, tipped), data.landmarks)
        spot = nodes["spot"].find(spots)
        spot_xyz = np.pad(self.spot_xyz, ((0, len(nodes["spot"]) - len(self.spot_xyz)), (0, 0)))
        spot_xyz[spot] = geo.cartesian(points) - self.origin
        known = self.visits.extended(visits["key"].to_numpy())
        own = np.pad(self.own, ((0, len(known) - len(self.visits)), (0, 0)), constant_values=-1)
        own[known.find(visits["key"].to_numpy())] = np.stack([tipped, spot], axis=1)
        venue_xyz = (geo.cartesian(venues) - self.origin).astype(np.float32)
        return replace(self, nodes=nodes, links=links, spot_xyz=spot_xyz, venue_xyz=venue_xyz, visits=known, own=own)

    def updated(self, data: Dataset, radius: float) -> "Graph":
        """As `extended`. Its own posts from elsewhere also go to any landmark that now lies within `radius`."""
        graph = self.extended(data)
        if not self.posts_are_tips:
            return graph
        keys = self.visits.keys
        was_away = (graph.own[: len(keys), 0] < 0) & (self.landmarks_at(keys, radius) < 0)
        venue = np.where(was_away, graph.landmarks_at(keys, radius, data.piles), -1)
        if not len(moved := np.flatnonzero(venue >= 0)):
            return graph
        own, venue_of_spot = graph.own.copy(), np.full(len(self.spot_xyz), -1)
        own[moved, 0] = venue_of_spot[own[moved, 1]] = venue[moved]
        # The posts' words are not kept, so they become tips of their authors alone.
        geotags = self.links["geotag"]
        user, spot = (
            side.repeat(geotags.values.astype(int)) for side in (geotags.columns.rows, geotags.columns.values)
        )
        account, tips = graph.nodes["account"].find(self._own_account(self.nodes["user"].keys)), graph.links["tip"]
        tips = Sparse.of_pairs(account[user], venue_of_spot[spot], (len(tips), tips.width), tips)
        return replace(graph, own=own, links=graph.links | {"tip": tips})

    def landmarks_at(self, keys: np.ndarray, radius: float, piles: Sequence[Pile] = ()) -> np.ndarray:
        """For the visits with these keys, the nearest landmark within `radius`, or -1. A city's pile has none."""
        from scipy.spatial import KDTree

        metres, venue = KDTree(self.venue_xyz).query(self.spot_xyz)
        venue = np.append(np.where(metres < radius, venue, -1), -1)
        venue[
            self.nodes["spot"].find(_spot_keys(np.array([(pile.lat, pile.lon) for pile in piles]).reshape(-1, 2)))
        ] = -1
        return venue[self.own[self.visits.find(keys), 1]]

    def _edges(
        self, data: Dataset, visits: pl.DataFrame, spots: np.ndarray, tipped: np.ndarray
    ) -> dict[str, list[Edges]]:
        """For each link, its two ends: keys of users, accounts and spots, or numbers of words and venues."""
        tips, mayors, anchors, friends = (data.network[name] for name in ("tips", "mayors", "anchors", "friends"))
        visitors, is_checkin = keys_of(visits["user_id"]), visits["text"].is_null().to_numpy()
        is_new = visits["is_new"].to_numpy()

        def at_venues(table: pl.DataFrame) -> Edges:
            return keys_of(table["user_id"]), table["landmark"].to_numpy()

        def worded(texts: pl.Series, venues: np.ndarray) -> Edges:
            words = self._words(tokenize(texts)).columns
            return words.values, venues[words.rows]

        def mutual(network: str) -> list[Edges]:
            pairs = friends.filter(pl.col("network") == network, pl.col("user_id") != pl.col("friend_id"))
            one, other = keys_of(pairs["user_id"]), keys_of(pairs["friend_id"])
            return [(one, other), (other, one)]

        return {
            "friend": mutual("posts"),
            "account_friend": mutual("venues"),
            "anchor": [(keys_of(anchors["user_id"]), keys_of(anchors["linked_user_id"]))],
            "checkin": [at_venues(visits.filter(is_checkin))],
            "mayor": [at_venues(mayors)],
            "tip": [at_venues(tips), (self._own_account(visitors), tipped)],
            "tip_word": [
                worded(tips["text"], tips["landmark"].to_numpy()),
                worded(visits["text"].filter(tipped >= 0), tipped[tipped >= 0]),
            ],
            "geotag": [(visitors[is_new], spots[is_new])],
        }

    def _linked(
        self, edges: dict[str, list[Edges]], landmarks: pl.DataFrame
    ) -> tuple[dict[str, Index], dict[str, Sparse]]:
        """The graph's nodes and links, with `edges` added."""

        def ends(kind: str) -> list[np.ndarray]:
            return [pair[side] for name in edges for pair in edges[name] for side in (0, 1) if ENDS[name][side] == kind]

        users = self.nodes["user"].extended(*ends("user"), *(ends("account") if self.shared_ids else []))
        edges["anchor"].append((users.keys, self._own_account(users.keys)))
        nodes = {"user": users} | {kind: self.nodes[kind].extended(*ends(kind)) for kind in ("account", "spot")}
        sizes = {"word": len(self.words), "venue": landmarks.height} | {
            kind: len(index) for kind, index in nodes.items()
        }
        links = {}
        for name, (source, target) in ENDS.items():
            sides = zip((source, target), map(np.concatenate, zip(*edges[name], strict=True)), strict=True)
            rows, columns = (nodes[kind].find(side) if kind in nodes else side for kind, side in sides)
            link = Sparse.of_pairs(rows, columns, (sizes[source], sizes[target]), self.links.get(name))
            links[name] = link if name in COUNTED else link.holding(np.ones_like(link.values))
        categories = keys_of(landmarks["category"].str.to_lowercase())
        kinds = Index.of(categories)
        links["category"] = Sparse.one_hot(kinds.find(categories), len(kinds))
        return nodes, links | {"member": Sparse.of(links["category"].scipy().T)}

    def start(self, posts: pl.DataFrame, tokens: Tokens) -> Start:
        authors, own = keys_of(posts["user_id"]), self.own[self.visits.find(post_keys(posts))]
        user, account = self.nodes["user"].find(authors), self.nodes["account"].find(self._own_account(authors))
        return Start(user, account, self._words(tokens), *own.T.astype(np.int64, order="C"))

    def walk(self, start: Start, path: tuple[str, ...]) -> Sparse:
        """[post, node]: the walks along `path`, but for those over a link that the post itself made."""
        reached = start.words if path[0] == "tip_word" else Sparse.one_hot(start.user, len(self.nodes["user"]))
        for step in path:
            link, own = self.links[step], None
            if step in ("tip", "tip_word", "geotag"):
                source, target = (start.user, start.own_spot) if step == "geotag" else (start.account, start.own_venue)
                if (target >= 0).any():
                    walks = reached.totals() if step == "tip_word" else reached.at(source[:, None])[:, 0]
                    own = Sparse.one_hot(target, link.width).holding(walks[target >= 0])
            reached = reached.product(link, own)
        return reached

    def has(self, path: tuple[str, ...]) -> bool:
        """Whether anything at all can be reached along `path`."""
        nodes = len(self.links[path[0]])
        reached = Sparse.counting(Ragged(np.arange(nodes), np.array([0, nodes])), nodes)
        for step in path:
            reached = reached.product(self.links[step])
        return len(reached.values) > 0

    def _own_account(self, users: np.ndarray) -> np.ndarray:
        """Every user has an account of their own, which holds their posts where these serve as tips."""
        return users if self.shared_ids else np.where(users == EMPTY, EMPTY, ~users)

    def _words(self, tokens: Tokens) -> Sparse:
        """Whether each text contains each word."""
        return Sparse.containing(tokens.keys.holding(self.words.find(tokens.keys.values)), len(self.words))
