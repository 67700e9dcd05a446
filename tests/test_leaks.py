"""Nothing may make a score look better than the model is."""

import json
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocnn import Geotagger
from geocnn.config import Config, LabelOptions
from geocnn.data.labels import label
from geocnn.data.loading import load_dataset
from geocnn.data.repeats import repeated
from geocnn.io.posts import PostReader
from geocnn.io.writing import write_table


def scores(geocnn, files, posts, out, *flags):
    result = geocnn(
        "train", "--posts", *posts, "--landmarks", files / "landmarks.csv", "--no-refit", *flags, "--out", out
    )
    assert result.code == 0, result.err
    return json.loads(geocnn("evaluate", out, "--json").out)[0] | {"run": None}


@pytest.mark.parametrize("lacking", [["id"], ["id", "user_id"], ["id", "user_id", "created_at"]])
def test_a_file_given_twice_scores_as_it_does_once(lacking, city, files, geocnn, tmp_path):
    write_table([city.posts.drop(lacking)], posts := tmp_path / "posts.csv")
    once, twice = (scores(geocnn, files, [posts] * n, tmp_path / str(n), "--config", "mnb_1gram") for n in (1, 2))
    assert once == twice


POST = {"id": "1", "user_id": "a", "created_at": "2024-01-01T10:00:00Z", "text": "hi", "landmark_id": "L1"}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({}, {"id": "2", "text": "hi "}, [False, True]),
        ({"landmark_id": None}, {"id": "2"}, [True, False]),
        ({}, {"id": "2", "user_id": "b"}, [False, False]),
        ({}, {"id": "2", "created_at": "2024-01-01T10:00:01Z"}, [False, False]),
        ({"text": ""}, {"id": "2", "text": "", "landmark_id": "L2"}, [False, False]),
        ({"user_id": None}, {"id": "2", "user_id": None}, [False, False]),
    ],
)
def test_what_counts_as_a_repeat(first, second, expected):
    assert repeated(*PostReader().values([POST | first, POST | second])).to_list() == expected


@given(st.lists(st.integers(0, 9), min_size=1))
def test_of_any_overlap_each_post_is_kept_once(city, rows):
    (posts,) = PostReader().values(city.posts.drop("id")[rows])
    assert posts.filter(~repeated(posts))["text"].to_list() == city.posts["text"][[*dict.fromkeys(rows)]].to_list()


OWN_PLACES = {
    "record": pl.struct("name", "lat", lng="lon"),
    "point": pl.format("{}, {}", "lat", "lon"),
    "name": pl.col("name"),
    "other name": "spot " + pl.col("landmark_id"),
    "district": pl.format("district {}", (pl.col("lat") * 100).floor()),
}


@pytest.mark.parametrize("kind", OWN_PLACES)
def test_a_posts_own_place_is_never_its_authors_location(kind, city, files, geocnn, tmp_path):
    posts = label(*PostReader().values(city.posts), city.landmarks, LabelOptions()).posts.drop_nulls("landmark")
    posts = posts.with_columns(name=city.landmarks["name"].gather(posts["landmark"]))
    posts = posts.select("user_id", "text", "lat", "lon", location=OWN_PLACES[kind]).head(700)
    found = {}
    for name, table in (("with", posts), ("without", posts.drop("location"))):
        write_table([table], tmp_path / f"{name}.jsonl")
        found[name] = scores(geocnn, files, [tmp_path / f"{name}.jsonl"], tmp_path / name, "--epochs", 2)
    assert found["with"] == found["without"]
    tagger, records = Geotagger.load(tmp_path / "with"), posts.head(9).to_dicts()
    assert tagger.predict(records).equals(tagger.predict(posts.head(9).drop("location")))


def test_a_real_profile_location_is_read(trained):
    assert Geotagger.load(trained("fusion")).metadata.config.ignore == ()


@pytest.mark.parametrize(("seconds", "dropped"), [(0, True), (1, True), (-240, True), (3000, False)])
def test_a_check_in_at_the_moment_of_a_post_is_no_evidence(seconds, dropped, city, files, tmp_path):
    posts = city.posts.unique("user_id", keep="first", maintain_order=True)
    copies = posts.with_columns(pl.col("created_at") + timedelta(seconds=seconds), id="copy" + pl.col("id"))
    write_table([copies.select("user_id", "created_at", landmark_id=pl.lit("L1"))], tmp_path / "checkins.csv")
    write_table([posts], tmp_path / "posts.csv")
    write_table([copies.with_columns(source=pl.lit("Swarm"), text=pl.lit("in"))], tmp_path / "swarm.csv")
    for more, settings in (
        ((), {"checkins": str(tmp_path / "checkins.csv")}),
        ((str(tmp_path / "swarm.csv"),), {"foursquare_as_checkins": True}),
    ):
        config = Config(posts=(str(tmp_path / "posts.csv"), *more), landmarks=str(files / "landmarks.csv"), **settings)
        assert load_dataset(config).checkins.is_empty() == dropped


def test_the_past_holds_no_later_post_from_foursquare(city, files, tmp_path):
    write_table([city.posts.with_columns(pl.col("source").replace("Web", "Swarm"))], tmp_path / "posts.csv")
    data = load_dataset(
        Config(
            posts=(str(tmp_path / "posts.csv"),), landmarks=str(files / "landmarks.csv"), foursquare_as_checkins=True
        )
    )
    end = data.posts["created_at"].median()
    assert data.until(end).checkins["created_at"].max() <= end < data.checkins["created_at"].max()


def test_the_scores_say_how_many_posts_they_cover(geocnn, write, tmp_path):
    rows = ["x,1,1,train"] * 3 + ["x,1,1,val", "x,1,1,test"] + ["y,1.1,1,test"] * 3
    posts = write("posts.csv", "text,lat,lon,part,user_id\n" + "".join(f"{row},u{n}\n" for n, row in enumerate(rows)))
    data = ["--posts", posts, "--landmarks", write("list.csv", "lat,lon\n1,1\n"), "--split", "part"]
    result = geocnn("train", "--config", "mnb_1gram", *data, "--out", tmp_path / "run")
    assert "cover the 1 of 4 posts" in result.out and "over all posts" in result.out
    assert "left out" not in result.err and "3 away from every landmark" in result.err
    (found,) = json.loads(geocnn("evaluate", tmp_path / "run", "--json").out)
    assert (found["posts"], found["accuracy@1"], found["median_distance_m"]) == (1, 1, 0)
    assert (found["all_posts"], found["all_accuracy@1"], found["all_median_distance_m"]) == (4, 0.25, 11_000)


@pytest.mark.parametrize(
    ("users", "told"), [([None] * 12, False), (["ann"] * 8 + [None] * 4, False), ([*"abcdefghijkl"], True)]
)
def test_a_telling_word_needs_five_known_users(users, told, city, files, geocnn, tmp_path):
    secret = pl.DataFrame({"user_id": users}, {"user_id": pl.String}).with_columns(
        text=pl.Series([f"Kowalski chemo visit {n}" for n in range(12)]), landmark_id=pl.lit("L23")
    )
    write_table([secret], tmp_path / "secret.csv")
    scores(geocnn, files, [files / "posts.csv", tmp_path / "secret.csv"], tmp_path / "run", "--config", "mnb_1gram")
    assert ("kowalski" in (tmp_path / "run/run.json").read_text()) == told
