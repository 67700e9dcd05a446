"""`--precision` keeps its word."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocnn import Geotagger
from geocnn.inference.precision import HeldOut
from geocnn.io.writing import write_table


def held_out(right, is_stranger=False, days=0.0, group=None, confidence=0.97):
    right = np.asarray(right, bool)
    group = np.arange(len(right)) if group is None else group
    return HeldOut(*np.broadcast_arrays(np.float32(confidence), right, is_stranger, np.float32(days), group))


def promised(held, is_stranger=False, days=0.0, confidence=0.98):
    return held.supported(np.float32([confidence]), np.array([is_stranger]), np.float32([days]))[0]


def share(right, count=1000):
    return np.arange(count) < right * count


def test_a_post_is_judged_by_its_own_kind():
    held = held_out(share(0.99)).extended(held_out(share(0.7), is_stranger=True))
    held = held.extended(held_out(share(0.9), days=1)).extended(held_out(share(0.6), days=30))
    assert promised(held) == pytest.approx(0.97)
    assert 0.66 < promised(held, is_stranger=True) < 0.7
    assert promised(held, days=np.nan) == promised(held, days=2) == pytest.approx(0.73, abs=0.01)
    assert 0.56 < promised(held, days=400) < 0.6
    assert promised(held, is_stranger=True, days=2) == 0  # no such post was held out


def test_few_posts_or_few_users_promise_little():
    right = share(0.95)
    assert promised(held_out(right)) > 0.93
    assert promised(held_out(right, group=np.arange(1000) // 50)) < 0.85
    assert promised(held_out([True] * 10)) < 0.8


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_no_answer_is_likelier_wrong_than_right_and_surer_ones_are_promised_more(random):
    confidence = random.random(2000)
    held = held_out(random.random(2000) < confidence, confidence=confidence)
    asked = np.linspace(0, 1, 101, dtype=np.float32)
    found = held.supported(asked, np.zeros(101, bool), np.zeros(101))
    assert not found[asked < 0.5].any() and (np.diff(found) >= 0).all() and found[-1] > 0.85


@pytest.mark.parametrize("config", ["fusion", "mnb_1gram"])
def test_it_holds_for_later_posts_when_the_words_go_stale(config, geocnn, write, tmp_path):
    """Most posts can be placed only by the words of an event, which is over in two weeks."""
    random, count = np.random.default_rng(0), 3000
    week, at = np.arange(count) // 300, random.integers(4, size=count)
    named = random.random(count) < 0.3
    start = pl.datetime(2024, 1, 1, time_zone="UTC")
    posts = pl.DataFrame(
        {
            "user_id": [f"u{n}" for n in range(count)],
            "text": np.where(
                named, [f"name{n} " * 3 for n in at], [f"event{w // 2}x{n}" for w, n in zip(week, at, strict=True)]
            ),
            "landmark_id": at,
        }
    ).with_columns(created_at=start + pl.int_range(pl.len()) * timedelta(minutes=30))
    write_table([posts.filter(week < 8)], tmp_path / "posts.csv")
    landmarks = write("list.csv", "id,lat,lon\n" + "".join(f"{n},1.{n},1\n" for n in range(4)))
    geocnn(
        "train",
        "--config",
        config,
        "--posts",
        tmp_path / "posts.csv",
        "--landmarks",
        landmarks,
        "--out",
        tmp_path / "run",
    )
    found = Geotagger.load(tmp_path / "run").predict(posts.filter(week >= 8), precision=0.9)["landmark_id"]
    assert found.notna().mean() > 0.2 and (found == at[week >= 8].astype(str))[found.notna()].mean() >= 0.88


def test_a_scope_makes_no_answer_surer(trained, city):
    tagger, (lat, lon) = Geotagger.load(trained("fusion")), city.landmarks.select("lat", "lon").row(3)
    whole, within = (tagger.predict(city.posts, precision=0.8, **scope) for scope in ({}, {"area": (lat, lon, 50)}))
    assert within["landmark_id"].notna().any()
    assert within["landmark_id"].notna().tolist() == (whole["landmark_id"] == "L3").tolist()
