"""VIT's graph and features, the paper's preparation, scopes and updates."""

import json
import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocnn import Geotagger, InputError, geo
from geocnn.config import Config
from geocnn.data.loading import assemble, load_dataset
from geocnn.data.places import points_of
from geocnn.data.venue_tags import without_tags
from geocnn.io.posts import PostReader
from geocnn.io.writing import write_table
from geocnn.kernels.nearest import FAR_M, nearest_distances, tree_order
from geocnn.kernels.ragged import Ragged, offsets_of
from geocnn.kernels.sparse import Sparse
from geocnn.models.network.building import empty_graph, extended
from geocnn.models.network.paths import FEATURES
from geocnn.text.tokens import tokenize

CONFIG = Config(path_min_count=1, log_counts=False, timezone="UTC", keep_piles=True)
VENUES = pl.DataFrame(
    {
        "id": list("01234"),
        "name": "",
        "lat": [1.0, 1.01, 1.02, 1.03, 1.04],
        "lon": 5.0,
        "category": ["a", "b", "a", None, "b"],
        "geometry": None,
    }
)


def small_network(seed, with_tips):
    pick = random.Random(seed).choice
    users, members, words = ["u0", "u1", "u2", "u3"], ["m0", "m1", "m2"], ["ant", "bee", "cat", "the"]

    def text():
        return " ".join(pick(words) for _ in range(3))

    posts = [
        {
            "id": str(n),
            "user_id": pick([*users, None]),
            "text": text(),
            "landmark_id": pick([*"01234", None]),
            "lat": 1 + pick(range(5)) / 77,
            "lon": 5.005,
        }
        for n in range(9)
    ]
    tables = {
        "checkins": [{"user_id": pick(users), "landmark_id": pick("01234"), "created_at": None} for _ in range(5)],
        "mayors": [{"user_id": pick(members), "landmark_id": venue} for venue in "013"],
        "tips": [
            {"user_id": pick(members), "landmark_id": pick("01234"), "text": text() + " tip"}
            for _ in range(5 * with_tips)
        ],
        "anchors": [{"user_id": "u0", "linked_user_id": "m0"}, {"user_id": "u1", "linked_user_id": pick(members)}],
        "friends": [
            {"user_id": pick(side), "friend_id": pick(side), "network": name}
            for name, side in (("posts", users), ("venues", members))
            for _ in range(4)
        ],
    }
    return posts, tables


def walked(post, path, posts, tables):
    """Every walk from a post, one link at a time, in a graph that leaves that post out."""
    others, at = [other for other in posts if other is not post], {row["id"]: row for row in VENUES.to_dicts()}
    tips = tables["tips"] or [
        other | {"user_id": ("own", other["user_id"])} for other in others if other["landmark_id"]
    ]

    def pairs(table, source="user_id", target="landmark_id"):
        return [(row[source], row[target]) for row in table]

    def mutual(network):
        links = pairs([row for row in tables["friends"] if row["network"] == network], target="friend_id")
        return {pair for a, b in links for pair in ((a, b), (b, a)) if a != b}

    links = {
        "checkin": pairs(tables["checkins"]),
        "mayor": pairs(tables["mayors"]),
        "tip": pairs(tips),
        "anchor": pairs(tables["anchors"], target="linked_user_id") + [(f"u{n}", ("own", f"u{n}")) for n in range(4)],
        "friend": mutual("posts"),
        "account_friend": mutual("venues"),
        "category": pairs(at.values(), "id", "category"),
        "member": pairs(at.values(), "category", "id"),
        "tip_word": [(word, tip["landmark_id"]) for tip in tips for word in set(tip["text"].split()) - {"the"}],
        "geotag": [
            (row["user_id"], (row["lat"], row["lon"]))
            for row in others + [row | at[row["landmark_id"]] for row in tables["checkins"]]
        ],
    }
    nodes = list(set(post["text"].split())) if path[0] == "tip_word" else [post["user_id"]]
    for step in path:
        nodes = [target for node in nodes for source, target in links[step] if source == node is not None]
    return nodes


@given(st.integers(), st.booleans(), st.booleans())
def test_features_are_those_of_a_brute_force_walk(seed, with_tips, in_two_goes):
    posts, tables = small_network(seed, with_tips)
    (table,) = PostReader().values(posts)
    frames = {
        name: pl.DataFrame(
            rows, schema_overrides={"created_at": table.schema["created_at"]} if name == "checkins" else None
        )
        for name, rows in tables.items()
        if rows
    }
    data = assemble(table, VENUES, frames, CONFIG, "", Counter())
    graph = empty_graph(CONFIG, data)
    if in_two_goes:  # as `geocnn update` does, and with some posts twice
        graph = extended(graph, replace(data, posts=data.posts[:5], network=type(data.network)()))
    graph = extended(graph, data)
    start = graph.start(table, tokenize(table["text"]))
    assert len(FEATURES) == 14
    for feature in FEATURES:
        found = feature.values(graph, graph.walk(start, feature.path), np.arange(5)[None], False, CONFIG.geo_epsilon)
        for post, values in zip(posts, found, strict=True):
            ends = walked(post, feature.path, posts, tables)
            if feature.is_distance:
                metres = [
                    min((geo.distance(np.array(end), venue) for end in ends), default=FAR_M)
                    for venue in points_of(VENUES)
                ]
                assert values == pytest.approx([-math.log(one + CONFIG.geo_epsilon) for one in metres], abs=1e-4)
            else:
                assert values.tolist() == [ends.count(venue) for venue in "01234"], feature


@pytest.mark.parametrize("venues", [1, 65, 1500, 20_000])
def test_the_pruned_search_finds_the_nearest_point(venues):
    random = np.random.default_rng(0)
    xyz, spots = (random.standard_cauchy((count, 3)).clip(-20, 20).astype(np.float32) * 500 for count in (venues, 300))
    lengths = np.array([0, 1, 7, 200])
    points = Sparse.counting(Ragged(random.integers(300, size=lengths.sum()), offsets_of(lengths)), 300)
    order = tree_order(xyz)
    expected = [
        np.linalg.norm(xyz[order, None] - spots[points[row : row + 1].columns.values], axis=2).min(
            axis=1, initial=FAR_M
        )
        for row in range(4)
    ]
    np.testing.assert_allclose(nearest_distances(points, spots, order[None], xyz), expected, rtol=1e-5)
    some = [np.flatnonzero(random.random(venues) < share) for share in (0.5, 0.01, 0, 1)]
    of_each = Ragged(order[np.concatenate(some)], offsets_of(np.array([*map(len, some)])))
    found = nearest_distances(points, spots, of_each, xyz)
    np.testing.assert_allclose(found, np.concatenate([*map(np.take, expected, some)]), rtol=1e-5)


@pytest.fixture
def planted(tmp_path):
    """Each user posts once, at a venue of their own, so only the network can say where."""
    users = range(120)
    write_table(
        [pl.DataFrame({"id": users, "name": "Bean Barn", "lat": [1 + n / 50 for n in users], "lon": 5.0})],
        tmp_path / "venues.csv",
    )
    write_table(
        [pl.DataFrame({"user_id": [f"u{n}" for n in users], "text": "", "landmark_id": users})], tmp_path / "posts.csv"
    )

    def flags(**tables):
        words = ["--posts", tmp_path / "posts.csv", "--landmarks", tmp_path / "venues.csv", "--out", tmp_path / "run"]
        for name, (header, row) in tables.items():
            (tmp_path / f"{name}.csv").write_text("\n".join([header, *(row.format(n) for n in users)]) + "\n")
            words += [f"--{name}", tmp_path / f"{name}.csv"]
        return words

    return flags


ANCHORS = ("user_id,linked_user_id", "u{0},m{0}")


@pytest.mark.parametrize("config", ["vit", "fusion"])
@pytest.mark.parametrize(
    "tables",
    [
        {"checkins": ("user_id,landmark_id", "u{0},{0}")},
        {"mayors": ("user_id,landmark_id", "m{0},{0}"), "anchors": ANCHORS},
        {"tips": ("user_id,landmark_id,text", "u{0},{0},nice")},
        {"checkins": ("user_id,landmark_id", "f{0},{0}"), "friends": ("user_id,friend_id", "f{0},u{0}")},
        {
            "tips": ("user_id,landmark_id,text", "f{0},{0},nice"),
            "anchors": ANCHORS,
            "friends": ("user_id,friend_id,network", "m{0},f{0},venues"),
        },
    ],
)
def test_the_network_names_a_branch_that_had_no_post(config, tables, planted, geocnn, tmp_path):
    result = geocnn("train", "--config", config, *planted(**tables))
    assert (
        "Paths without data: " in result.err
        and "account_friend>mayor" in result.err.split("Paths without data: ")[1].splitlines()[0]
    )
    assert json.loads(geocnn("evaluate", tmp_path / "run", "--json").out)[0]["accuracy@1"] == 1


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"checkins": ("user_id,landmark_id", "u{0},x{0}")}, ["--checkins", "'x0'"]),
        ({"friends": ("user_id,friend_id,network", "a,b,other")}, ["friends.csv, line 2", "posts or venues"]),
        ({"anchors": ("user_id,name", "a,b")}, ["anchors.csv", "linked_user_id"]),
        ({"mayors": ("user_id,landmark_id", ",{0}")}, ["mayors.csv, line 2", "user_id is missing"]),
    ],
)
def test_a_bad_table_is_named(table, words, planted, geocnn):
    geocnn("train", "--config", "vit", *planted(**table)).refused(*words)


def test_a_time_split_hides_later_check_ins():
    config = Config(split="time", demo_size=500)
    whole = load_dataset(config)
    train = next(whole.folds(config)).part("train")
    assert train.checkins["created_at"].max() <= train.posts["created_at"].max() < whole.checkins["created_at"].max()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("meet the snake @ann @ Hall of Science https://t.co/a", "meet the snake"),
        ("Lunch (@ Joe's (East) w/ 2 others) so good", "Lunch   so good"),
        ("Headache (at @chemist)", "Headache"),
        ("I'm at Joe's (Nelson, NZ) https://t.co/a", ""),
        ("Cut short @… https://t.co/a", "Cut short"),
        ("good at this", "good at this"),
    ],
)
def test_cutting_tags(text, expected):
    assert without_tags(pl.Series([text]))[0] == expected


def test_the_papers_labels(geocnn, write):
    venues = write(
        "venues.csv",
        "id,name,lat,lon\nnear,Corner Shop,1.0001,5\n"
        "far,The Academy of Life Sciences Hall,1.0007,5\nout,Tower,1.0009,5\n",
    )
    posts = write(
        "posts.csv",
        "text,source,lat,lon\nacademy of sciences!,,1,5\nthe academy,,1,5\ntower,,1,5\nshop,Foursquare,1,5\n",
    )
    result = geocnn("label", posts, "--landmarks", venues, "--label-by-name", "--foursquare-as-checkins")
    assert [line.split(",")[-1] for line in result.out.splitlines()[1:]] == ["far", "", "", "near"]
    assert "1 labelled" in result.err and "1 left out: from Foursquare" in result.err


def test_only_train_rows_from_foursquare_become_check_ins(write):
    rows = "".join(
        f"{part}_{source},a,{source},1,{part}\n" for part in ("train", "val", "test") for source in ("Web", "Swarm")
    )
    posts = write("posts.csv", "user_id,text,source,landmark_id,part\n" + rows)
    config = Config(
        posts=(str(posts),),
        landmarks=str(write("venues.csv", "lat,lon\n1,5\n")),
        split="part",
        foursquare_as_checkins=True,
    )
    data = next(load_dataset(config).folds(config))
    assert set(data.labelled["source"]) == {"Web"}
    assert data.part("train").checkins["user_id"].to_list() == ["train_Swarm"]


def test_a_run_that_cut_tags_cuts_them_when_predicting(geocnn, data_flags, city, tmp_path):
    geocnn("train", "--config", "mnb_1gram", *data_flags, "--cut-tags", "--out", tmp_path / "run")
    plain, tagged = Geotagger.load(tmp_path / "run").predict(["baba", "baba @ beba biba"])["probability"]
    assert plain == tagged


def test_candidate_strategies(geocnn, data_flags, tmp_path):
    named, accuracy = {}, {}
    for strategy in ("all", "paths", "random"):
        geocnn(
            "train",
            "--config",
            "vit",
            *data_flags,
            "--features",
            "ego_path",
            "ego_geo",
            "--candidates",
            strategy,
            "--out",
            tmp_path / strategy,
        )
        table = Geotagger.load(tmp_path / strategy).predict({"text": "", "user_id": "user150"}, top=24)
        named[strategy] = set(table["landmark_id"][table["probability"] > 0])
        accuracy[strategy] = json.loads(geocnn("evaluate", tmp_path / strategy, "--json").out)[0]["accuracy@5"]
    assert len(named["all"]) == 24 > len(named["paths"]) == len(named["random"]) and named["paths"] != named["random"]
    assert accuracy["paths"] > accuracy["random"] + 0.1


@pytest.mark.parametrize("rule", ["random", "user"])
def test_cross_validation_tests_each_post_once(rule, geocnn, tmp_path):
    config = Config(demo_size=600, folds=3, split=rule)
    data = load_dataset(config)
    assert sorted(post for fold in data.folds(config) for post in fold.part("test").posts["id"]) == sorted(
        data.posts["id"]
    )
    geocnn("train", "--config", "vit", "--demo-size", 600, "--folds", 3, "--split", rule, "--out", tmp_path / "run")
    (result,) = json.loads(geocnn("evaluate", tmp_path / "run", "--json").out)
    assert result["posts"] == data.labelled.height
    assert result["errdist@1_m"] == result["mean_distance_m"] > result["errdist@5_m"] > result["errdist@20_m"]
    links = {row["features"]: row for row in result["appendix"]}
    assert len(links) == 9 and links["vit"]["accuracy"] > 0.6


@pytest.mark.parametrize("config", ["mnb_1gram", "vit", "fusion"])
def test_answers_and_scores_can_be_confined(config, trained, city, geocnn):
    tagger, places = Geotagger.load(trained(config)), city.landmarks
    lat, lon = places.select("lat", "lon").row(3)
    for scope, expected in [
        ({"chain": "bean BARN"}, {"L0", "L8"}),
        ({"category": "bar"}, {"L4", "L12", "L20"}),
        ({"area": (lat, lon, 50)}, {"L3"}),
        ({"area": (-90, 0, 0, 180), "category": "cafe"}, {"L0", "L8", "L16"}),
    ]:
        table = tagger.predict(city.posts.head(5), top=9, **scope)
        assert set(table["landmark_id"]) == expected
        assert table.groupby("id")["probability"].sum().tolist() == pytest.approx([1] * 5, abs=1e-5)
    whole, chain, spot = (
        json.loads(geocnn("evaluate", trained(config), "--json", *flags).out)[0]
        for flags in ([], ["--chain", "Bean Barn"], ["--area", f"{lat},{lon},50"])
    )
    assert 0 < chain["posts"] < whole["posts"] and chain["accuracy@5"] == spot["accuracy@1"] == 1
    with pytest.raises(InputError, match="Bean Barn"):
        tagger.predict("a", chain="Been Barn")
