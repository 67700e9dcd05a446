"""Cao et al.'s network (their Figure 2), as a sparse matrix for each kind of link.

Users write posts. Accounts are people on the venues' own network, who write tips and become mayors.
Tips are folded into their links (account to venue, word to venue), so that no tip or post is kept.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.config import Config
from geocnn.data.dataset import Dataset
from geocnn.data.landmarks import points_of
from geocnn.features.fields import post_keys
from geocnn.features.keys import EMPTY, Index, distinct_in_rows, join, keys_of
from geocnn.features.ragged import Ragged
from geocnn.features.sparse import Sparse
from geocnn.features.tokens import Tokens, tokenize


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


@dataclass(frozen=True)
class Graph:
    words: Index
    posts_are_tips: bool
    shared_ids: bool  # without anchors, an id means the same person on both networks
    origin: np.ndarray  # near the city, so that float32 keeps centimetres
    users: Index = field(default_factory=Index)
    accounts: Index = field(default_factory=Index)
    spots: Index = field(default_factory=Index)  # distinct points
    spot_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    venue_xyz: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    posts: Index = field(default_factory=Index)
    own: np.ndarray = field(default_factory=lambda: np.full((1, 2), -1))  # venue and spot by post; last, for any other
    links: dict[str, Sparse] = field(default_factory=dict)

    @staticmethod
    def empty(config: Config, data: Dataset) -> "Graph":
        """A graph with the vocabulary of `data`, and no links yet."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        tokens = tokenize(pl.concat([data.posts["text"], data.network["tips"]["text"]]))
        content = tokens.words.str.contains(r"^[@#]?\w") & ~tokens.words.is_in(
            list(ENGLISH_STOP_WORDS) * config.stop_words
        )
        words = Index.of(distinct_in_rows(tokens.keys.where(content.to_numpy())), config.path_min_count)
        origin = geo.cartesian(np.median(points_of(data.landmarks), axis=0))
        return Graph(words, data.network["tips"].is_empty(), data.network["anchors"].is_empty(), origin)

    def emptied(self) -> "Graph":
        return Graph(self.words, self.posts_are_tips, self.shared_ids, self.origin)

    def extended(self, data: Dataset) -> "Graph":
        """With the links of `data` too. Its landmarks begin with those that the graph has."""
        keys = post_keys(data.posts)
        data = replace(data, posts=data.posts.with_columns(key=keys).filter(self.posts.find(keys) < 0))
        posts, checkins = data.placed, data.checkins
        tips, mayors, anchors, friends = (data.network[name] for name in ("tips", "mayors", "anchors", "friends"))
        friends, linked = (friends.filter(pl.col("network") == network) for network in ("posts", "venues"))
        venue_points = points_of(data.landmarks)

        # A post is where its coordinates say, or else at its landmark; a check-in is at its venue.
        at = posts["landmark"].to_numpy()
        points = np.where(posts["lat"].is_null().to_numpy()[:, None], venue_points[at.clip(0)], points_of(posts))
        points = np.concatenate([points, venue_points[checkins["landmark"].to_numpy()]])
        point_keys = join(*np.ascontiguousarray(points.T).view(np.uint64))
        authors, visitors = keys_of(posts["user_id"]), keys_of(checkins["user_id"])

        people = [keys_of(friends["user_id"]), keys_of(friends["friend_id"]), keys_of(anchors["user_id"])]
        members = [
            keys_of(table[column])
            for table, column in (
                (linked, "user_id"),
                (linked, "friend_id"),
                (anchors, "linked_user_id"),
                (tips, "user_id"),
                (mayors, "user_id"),
            )
        ]
        users = self.users.extended(authors, visitors, *people, *(members if self.shared_ids else []))
        own_accounts = self._own_account(users.keys)
        accounts, spots = self.accounts.extended(own_accounts, *members), self.spots.extended(point_keys)
        spot = spots.find(point_keys)
        spot_xyz = np.concatenate([self.spot_xyz, np.empty((len(spots) - len(self.spots), 3), np.float32)])
        spot_xyz[spot] = geo.cartesian(points) - self.origin

        user, friend, anchored = map(users.find, people)
        account, account_friend, anchor, tipster, mayor = map(accounts.find, members)
        tip_words, tip_at = self._words(tokenize(tips["text"])).columns, tips["landmark"].to_numpy()
        own_venue = np.where(self.posts_are_tips & (at >= 0), at, -1)
        post_words = self._words(tokenize(posts["text"] if self.posts_are_tips else posts["text"].clear())).columns
        categories = keys_of(data.landmarks["category"].str.to_lowercase())
        category = (kinds := Index.of(categories)).find(categories)
        venue, all_venues = np.arange(len(category)), range(len(category))

        def link(
            name: str, sources: object, targets: object, *pairs: tuple[np.ndarray, np.ndarray], once: bool = False
        ) -> tuple[str, Sparse]:
            rows, columns = map(np.concatenate, zip(*pairs, strict=True))
            matrix = Sparse.of_pairs(rows, columns, (len(sources), len(targets)), self.links.get(name))  # type: ignore[arg-type]
            return name, matrix.holding(np.ones_like(matrix.values)) if once else matrix

        def mutual(one: np.ndarray, other: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
            other = np.where(one == other, -1, other)
            return [(one, other), (other, one)]

        links = [
            link("friend", users, users, *mutual(user, friend), once=True),
            link("account_friend", accounts, accounts, *mutual(account, account_friend), once=True),
            link(
                "anchor",
                users,
                accounts,
                (anchored, anchor),
                (np.arange(len(users)), accounts.find(own_accounts)),
                once=True,
            ),
            link("checkin", users, all_venues, (users.find(visitors), checkins["landmark"].to_numpy())),
            link("mayor", accounts, all_venues, (mayor, mayors["landmark"].to_numpy()), once=True),
            link(
                "tip", accounts, all_venues, (tipster, tip_at), (accounts.find(self._own_account(authors)), own_venue)
            ),
            link(
                "tip_word",
                self.words,
                all_venues,
                (tip_words.values, tip_at[tip_words.rows]),
                (post_words.values, own_venue[post_words.rows]),
            ),
            link("geotag", users, spots, (users.find(np.concatenate([authors, visitors])), spot)),
            ("category", Sparse.one_hot(category, len(kinds))),
            ("member", Sparse.of_pairs(category, venue, (len(kinds), len(venue)))),
        ]
        known = self.posts.extended(posts["key"].to_numpy())
        own = np.concatenate([self.own[:-1], np.full((len(known) - len(self.posts) + 1, 2), -1)])
        own[known.find(posts["key"].to_numpy())] = np.stack([own_venue, spot[: len(at)]], axis=1)
        venue_xyz = (geo.cartesian(venue_points) - self.origin).astype(np.float32)
        return replace(
            self,
            users=users,
            accounts=accounts,
            spots=spots,
            spot_xyz=spot_xyz,
            venue_xyz=venue_xyz,
            posts=known,
            own=own,
            links=dict(links),
        )

    def start(self, posts: pl.DataFrame, tokens: Tokens) -> Start:
        authors, own = keys_of(posts["user_id"]), self.own[self.posts.find(post_keys(posts))]
        return Start(
            self.users.find(authors), self.accounts.find(self._own_account(authors)), self._words(tokens), *own.T
        )

    def walk(self, start: Start, path: tuple[str, ...]) -> Sparse:
        """[post, node]: the walks along `path`, but for those over a link that the post itself made."""
        reached = start.words if path[0] == "tip_word" else Sparse.one_hot(start.user, len(self.users))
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
