"""The contract that every shipped config keeps."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from geocnn import Geotagger
from geocnn.io.writing import write_table
from tests.conftest import CONFIGS, SMALL

pytestmark = pytest.mark.parametrize("config", CONFIGS)


def test_it_beats_the_majority_class(config, trained, geocnn):
    (result,) = json.loads(geocnn("evaluate", trained(config), "--json").out)
    assert result["model"] == config
    assert result["accuracy@1"] > result["majority_class"]["accuracy@1"] + 0.03


def test_a_prediction_does_not_depend_on_its_batch(config, trained, city):
    posts = city.posts.head(60).to_dicts()
    together = Geotagger.load(trained(config)).predict(posts, top=3)
    tagger = Geotagger.load(trained(config))
    alone = pd.concat([tagger.predict(post, top=3) for post in posts], ignore_index=True)
    pd.testing.assert_frame_equal(together, alone, atol=1e-5)


def test_odd_posts_get_every_landmark_in_order(config, trained, city):
    texts = ["", "one", "🐧", "墨尔本动物园", "word " * 5000, None]
    table = Geotagger.load(trained(config)).predict(texts, top=1000)
    assert table["id"].unique().tolist() == [str(row) for row in range(len(texts))]
    for _, rows in table.groupby("id"):
        assert sorted(rows["landmark_id"]) == sorted(city.landmarks["id"])
        assert rows["probability"].is_monotonic_decreasing
        elsewhere = rows["p_elsewhere"].iloc[0] if "p_elsewhere" in rows else 0
        assert rows["probability"].sum() + elsewhere == pytest.approx(1, abs=1e-4)


def test_the_command_and_python_agree(config, trained, files, geocnn):
    printed = pd.read_csv(io.StringIO(geocnn("predict", trained(config), files / "posts.csv", "--top", 2).out))
    returned = Geotagger.load(trained(config)).predict(pd.read_csv(files / "posts.csv"), top=2)
    assert list(returned)[:7] == ["id", "rank", "landmark_id", "name", "lat", "lon", "probability"]
    pd.testing.assert_frame_equal(printed, returned, atol=1e-5, check_dtype=False)


def test_a_posts_own_place_is_no_input(config, trained, city):
    tagger, posts = Geotagger.load(trained(config)), city.posts.head(50)
    pd.testing.assert_frame_equal(
        tagger.predict(posts.with_columns(landmark_id=pl.lit("L3"))), tagger.predict(posts.drop("lat", "lon"))
    )


def test_the_run_names_no_user_and_quotes_no_post(config, trained, city):
    saved = b"".join(path.read_bytes() for path in trained(config).iterdir())
    handles = city.posts["text"].str.extract(r"(@\w{4,})").drop_nulls()
    secrets = [
        *city.posts["user_id"].unique(),
        *handles,
        *(text for text in city.posts["text"].head(200) if len(text) > 10),
    ]
    assert len(handles) and not [secret for secret in secrets if secret.encode() in saved]
    assert {path.suffix for path in trained(config).iterdir()} == {".json", ".safetensors", ".csv"}


def test_nothing_of_a_test_row_reaches_the_model_and_a_seed_decides_the_rest(config, city, files, tmp_path, geocnn):
    split = np.array(["train"] * 7 + ["val", "test", "test"])[np.arange(500) % 10]
    posts = city.posts.head(500).with_columns(part=split)
    is_test = pl.col("part") == "test"
    other = posts.with_columns(
        pl.when(is_test)
        .then(pl.col("lat", "lon", "user_id", "created_at").reverse())
        .otherwise(pl.col("lat", "lon", "user_id", "created_at")),
        pl.when(is_test).then(pl.lit("leaked words")).otherwise(pl.col("text", "source", "user_location")).name.keep(),
    )
    for name, table in (("a", posts), ("b", other)):
        write_table([table], tmp_path / f"{name}.csv")
        flags = [
            "--posts",
            tmp_path / f"{name}.csv",
            "--landmarks",
            files / "landmarks.csv",
            *SMALL,
            "--epochs",
            2,
        ]
        assert geocnn("train", "--config", config, *flags, "--split", "part", "--out", tmp_path / name).code == 0
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()
    assert (tmp_path / "a/test.safetensors").read_bytes() != (tmp_path / "b/test.safetensors").read_bytes()


def test_first_answers_are_about_as_often_right_as_they_claim(config, trained, geocnn):
    assert json.loads(geocnn("evaluate", trained(config), "--json").out)[0]["calibration_error"] < 0.1
