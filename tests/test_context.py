"""The other rows of an input as evidence, the previous visit, strangers, and the shortlist."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from geocnn import Geotagger, InputError
from geocnn.config import Config, LabelOptions, ReadOptions, Scope
from geocnn.data.demo import demo_city
from geocnn.data.labels import label
from geocnn.data.loading import assemble, load_dataset
from geocnn.data.network import Network
from geocnn.evaluation.evaluate import evaluate
from geocnn.io.landmarks import read_landmarks
from geocnn.io.posts import PostReader
from geocnn.io.writing import write_table
from geocnn.models.fusion.evidence.handles import HandleEvidence
from geocnn.models.fusion.evidence.previous import PreviousVisit
from geocnn.models.fusion.evidence.regions import RegionEvidence
from geocnn.models.fusion.history import History
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Shortlist
from tests.conftest import ask, by_post


@pytest.fixture(scope="module")
def tagger(trained):
    return Geotagger.load(trained("fusion"))


@pytest.fixture(scope="module")
def later(city):
    """New users' later posts, in order of time, with the `truth` of each."""
    posts = demo_city(2000, landmarks=24).posts.head(900).sort("created_at")
    truth = label(*PostReader().values(posts), city.landmarks, LabelOptions()).posts["landmark_id"]
    return posts.with_columns(
        pl.col("created_at").dt.offset_by("130d"), user_id="new " + pl.col("user_id"), text=pl.lit("hello"), truth=truth
    )


def test_geotags_among_the_rows_help_the_others(tagger, later):
    truth, right = later["truth"].to_numpy(), {}
    for context in ("none", "past", "all"):
        chances = tagger.predict_proba(later, context=context)
        right[context] = (chances * (chances.columns.to_numpy() == truth[:, None])).sum(axis=1).mean()
    assert 1.02 * right["none"] < right["past"] < right["all"]


@pytest.mark.parametrize(
    "change", [pl.col("lat", "lon").reverse(), pl.col("user_id").reverse(), pl.col("id").alias("text")]
)
def test_under_past_nothing_later_matters(change, tagger, later):
    options = {"context": "past", "top": 5, "precision": 0.5}
    for keywords in (options, options | {"precision": None}):
        expected = tagger.predict(later.head(400), **keywords)
        changed = pl.concat([later[400:].with_columns(change), later.head(400)])
        found = tagger.predict(changed, **keywords).tail(len(expected)).reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)


@pytest.mark.parametrize("context", ["past", "all"])
@pytest.mark.parametrize("row", [5, 450, 899])
def test_a_posts_own_geotag_is_no_evidence_for_it(context, row, tagger, later):
    is_own = pl.int_range(pl.len()) == row
    expected = tagger.predict_proba(later, context=context).iloc[row]
    for place in (pl.when(~is_own).then(pl.col("lat", "lon")), pl.when(is_own).then(pl.lit("L7")).alias("landmark_id")):
        found = tagger.predict_proba(later.with_columns(place), context=context).iloc[row]
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("is_repost", [False, True])
def test_nor_is_that_of_its_copy_without_a_time(is_repost, tagger, later, monkeypatch):
    post = {"user_id": "ann", "text": "here again"}
    there = later.drop_nulls("truth").select("lat", "lon").row(0, named=True)
    monkeypatch.setattr("geocnn.inference.context.CHUNK", 1)
    for answer in (tagger.locate, partial(tagger.predict, context="all")):
        alone, copied, helped = (
            answer([post | {"is_repost": is_repost}, other]).head(1)
            for other in (post, post | there, post | there | {"text": "here"})
        )
        assert copied.equals(alone) and not helped.equals(alone)


def test_the_command_a_pipe_and_the_service_agree(tagger, later, trained, geocnn, tmp_path):
    write_table([later], path := tmp_path / "posts.jsonl")
    expected = tagger.predict(later, context="past")["probability"].tolist()
    assert "--context" in geocnn("predict", trained("fusion"), path).err
    result = geocnn("predict", trained("fusion"), path, "--context", "past")
    assert result.err == "" and pl.read_csv(result.out.encode())["probability"].to_list() == pytest.approx(
        expected, abs=1e-5
    )
    served = ask(tagger, "/predict?context=past", list(map(json.loads, path.open())))
    assert [row["probability"] for row in served] == pytest.approx(expected, abs=1e-5)

    command = [sys.executable, "-m", "geocnn", "predict", trained("fusion"), "-", "--context", "past"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for row, line in enumerate(path.read_text().splitlines()[:40]):
            print(line, file=process.stdin, flush=True)
            answer = [process.stdout.readline() for _ in range(1 + (row == 0))][-1]
            assert float(answer.split(",")[-2]) == pytest.approx(expected[row], abs=1e-5)


def test_other_models_rank_each_post_alone(trained, later):
    with pytest.raises(InputError, match="fusion can"):
        Geotagger.load(trained("mnb_1gram")).predict(later, context="all")


def test_it_learns_what_follows_a_visit(city):
    """Everybody tours the landmarks in one order, from anywhere and at any hour."""
    random, user, step = np.random.default_rng(0), np.arange(1200) // 6, np.arange(1200) % 6
    at = (random.integers(24, size=200)[user] + 5 * step) % 24
    seconds = 1_700_000_000 + user * 50_000 + step * 3000
    posts = pl.DataFrame(
        {"text": "", "user_id": user, "created_at": seconds, "landmark_id": city.landmarks["id"].gather(at)}
    )
    found = Geotagger.fit(posts.head(900), city.landmarks, refit=False).predict(posts.tail(300), context="past")
    assert (found["landmark_id"] == posts["landmark_id"].tail(300).to_numpy())[step[-300:] > 0].mean() > 0.9


def test_the_previous_visit_is_that_of_a_plain_search():
    data = replace(load_dataset(Config(demo_size=300)), network=Network())
    history = History.of(data, Config())
    query, source = Query.of(data.with_targets, history), PreviousVisit.fit(data, history, Config())
    places = np.tile(np.arange(8, dtype=np.int32), (query.posts.height, 1))
    found = by_post(source.features(query, Shortlist(places, places).pairs()), len(places))
    posts, kind = query.posts.with_row_index().sort("created_at").to_dicts(), data.landmarks["category"].to_list()
    for post in posts:
        others = [other for other in posts if other["user_id"] == post["user_id"] and other is not post]
        trail, past = (
            [other["landmark"] for other in others],
            [other["landmark"] for other in others if other["created_at"] < post["created_at"]],
        )
        for place in range(8):
            before = [one for one, other in pairwise(trail) if other == place and past]
            expected = {
                "log_own_follows": 0.1 + sum(one == past[-1] for one in before),
                "log_own_follows_category": 0.1
                + sum(min(one, past[-1]) >= 0 and kind[one] == kind[past[-1]] for one in before),
                "log_own_category": 0.1 + sum(one >= 0 and kind[one] == kind[place] for one in trail),
                "log_own_latest": 0.01 + sum(0.9**age for age, one in enumerate(reversed(past)) if one == place),
            }
            assert {name: np.exp(found[name][post["index"], place]) for name in expected} == pytest.approx(
                expected, abs=1e-3
            )
            assert found["is_there"][post["index"], place] == (past[-1:] == [place])


def test_a_word_has_one_vote_a_user_and_a_handle_stands_for_its_owners_places():
    landmarks = read_landmarks(pl.DataFrame({"id": [*"we"], "lat": 1.0, "lon": [1.0, 1.5]}))
    rows = (
        [("loud", "ferry", "w")] * 40
        + [(f"u{n}", "ferry", "e") for n in range(9)]
        + [(f"v{n}", "hi", "we"[n % 2]) for n in range(60)]
    )
    posts = PostReader().table(pl.DataFrame(rows, ["user_id", "text", "landmark_id"], orient="row"))
    data = assemble(posts, landmarks, {}, Config(), "", Counter())
    history = History.of(data, Config())
    query = Query.of(PostReader().table([{"text": "ferry @loud"}]), history)
    for source, place in ((RegionEvidence, 1), (HandleEvidence, 0)):
        lift = source.fit(data, history, Config()).by_region(query)["lift_near"]()
        assert lift[0, history.regions.of_place[:2]].argmax() == place


def test_every_landmark_has_a_rank_and_a_probability_of_its_own(geocnn, data_flags, city, tmp_path):
    result = geocnn("train", *data_flags, "--shortlist", 4, "--out", tmp_path / "run")
    assert "Shortlist: 4 landmarks, which hold the true one for" in result.err
    tagger, posts = Geotagger.load(tmp_path / "run"), city.posts.head(30)
    every = tagger.predict(posts, top=24)
    for _, rows in every.groupby("id"):
        assert rows["probability"].is_monotonic_decreasing and rows["landmark_id"].nunique() == 24
        assert rows["probability"].sum() + rows["p_elsewhere"].iloc[0] == pytest.approx(1, abs=1e-4)
    assert every.groupby("id")["probability"].nunique().median() == 24
    pd.testing.assert_frame_equal(tagger.predict(posts, top=7), every[every["rank"] <= 7].reset_index(drop=True))
    within = tagger.predict(posts, top=24, area=(-90, 0, -41, 180)).groupby("id")["probability"]
    assert 4 < within.size().min() < 24 and within.sum().tolist() == pytest.approx([1] * 30, abs=1e-4)


def test_where_users_never_return_it_does_not_lose_to_popularity():
    random, count = np.random.default_rng(0), 600
    landmarks = pl.DataFrame({"lat": random.uniform(1, 1.2, count), "lon": random.uniform(1, 1.2, count)})
    weights = 1 / np.arange(3, count + 3)
    at = np.concatenate([random.choice(count, 20, replace=False, p=weights / weights.sum()) for _ in range(200)])
    posts = pl.DataFrame({"text": "", "user_id": np.arange(4000) // 20, "landmark_id": at + 1})
    (evaluation,) = evaluate([Geotagger.fit(posts, landmarks, refit=False).run], None, ReadOptions(), Scope())
    for k in (1, 5, 10, 20):
        assert evaluation.summary[f"accuracy@{k}"] >= evaluation.summary["majority_class"][f"accuracy@{k}"] - 0.005
