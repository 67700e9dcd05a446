"""Predicting and evaluating, through the command and through Python."""

import json
import pickle
import subprocess
import sys
from enum import Enum

import pandas as pd
import polars as pl
import pytest

from geocnn import Geotagger, InputError
from geocnn.config import PredictOptions
from geocnn.io.posts import PostReader
from geocnn.io.writing import write_table
from tests.conftest import CONFIGS
from tests.samples import FORMATS, POSTS, v1


@pytest.fixture(scope="module")
def tagger(trained):
    return Geotagger.load(trained("cnn_meta"))


def test_every_kind_of_value_gives_the_same_answer(tagger):
    texts = ["a &amp; b", "77"]
    expected = tagger.predict(texts, top=2)
    records = [{"text": text} for text in texts]
    for posts in (
        records,
        iter(texts),
        pd.Series(texts),
        pd.DataFrame(records),
        pl.DataFrame(records),
        [texts[0], records[1]],
        ["a & b", 77],
        [*Enum("Texts", {"one": texts[0], "other": texts[1]}, type=str)],
    ):
        pd.testing.assert_frame_equal(tagger.predict(posts, top=2), expected)
    pd.testing.assert_frame_equal(tagger.predict(texts[0], top=2), expected[:2], atol=1e-5)
    assert list(tagger.predict([])) == list(expected) and tagger.predict([]).empty


@pytest.mark.parametrize(
    ("posts", "options", "cause"),
    [
        (3, {}, "not int"),
        ([{"words": "a"}], {}, "no text column"),
        ("a", {"top": 0}, "top: .* >= 1"),
        ("a", {"tpo": 1}, "unknown setting"),
    ],
)
def test_bad_values_are_named(tagger, posts, options, cause):
    with pytest.raises(InputError, match=cause):
        tagger.predict(posts, **options)


def test_the_answers_are_a_dataframe_like_any_other(trained, city, monkeypatch):
    tagger = Geotagger.load(trained("fusion"))  # the small CNN is never sure enough to promise 0.8
    monkeypatch.setattr(tagger.predictor.model, "chunk_size", 100)
    reader, asked = PostReader(keep=["user_location"]), PredictOptions(top=2, precision=0.8)
    expected = pl.concat(tagger.stream(reader, reader.values(city.posts), asked)).to_pandas()
    for _ in range(2):  # what is done to one answer leaves the next alone
        found = tagger.predict(city.posts, top=2, precision=0.8, keep="user_location")
        pd.testing.assert_frame_equal(found, expected)
        found.loc[0, ["name", "rank", "probability"]], found.columns.name = ["mine", 9, 0.5], "changed"
        assert found.iloc[0][["name", "rank", "probability"]].tolist() == ["mine", 9, 0.5]
    assert 0 < expected["name"].isna().sum() < city.posts.height


@pytest.mark.parametrize("config", ["cnn_meta", "fusion"])
def test_a_tagger_in_use_can_be_sent_to_another_process(config, trained, city):
    tagger = Geotagger.load(trained(config))
    expected = tagger.predict(city.posts.head(50), precision=0.5)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(tagger)).predict(city.posts.head(50), precision=0.5), expected
    )


def test_kept_columns_never_take_each_others_place(tagger):
    found = tagger.predict({"text": "a", "name": "1", "post_name": "2"}, keep=["post_name", "name"])
    assert found.iloc[0][["post_name", "post_post_name"]].tolist() == ["2", "1"]


def test_a_reader_that_leaves_early_ends_the_command_quietly(trained, files):
    command = [sys.executable, "-m", "geocnn", "predict", trained("mnb_1gram"), files / "posts.csv", "--top", "20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"id,rank")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_pieces_come_back_in_order(tagger, city, monkeypatch):
    expected = tagger.predict(city.posts, top=2)
    monkeypatch.setattr(tagger.predictor.model, "chunk_size", 100)
    pd.testing.assert_frame_equal(tagger.predict(city.posts, top=2), expected, atol=1e-5)


def test_the_extension_picks_the_format(geocnn, trained, write, tmp_path):
    posts = write("posts.csv", "id,text,name,Ward\n7,hello,mine,east\n7,hello,mine,west\n")
    for suffix in ("csv", "jsonl", "parquet", "geojson"):
        assert (
            geocnn(
                "predict",
                trained("mnb_1gram"),
                posts,
                "--keep",
                "ward",
                "name",
                "--out",
                tmp_path / f"out.{suffix}",
            ).out
            == ""
        )
    rows = pl.read_parquet(tmp_path / "out.parquet").to_dicts()
    assert [(row["id"], row["ward"], row["post_name"]) for row in rows] == [
        ("7", "east", "mine"),
        ("7", "west", "mine"),
    ]
    assert pl.read_ndjson(tmp_path / "out.jsonl").to_dicts() == rows
    assert pl.read_csv(tmp_path / "out.csv", schema_overrides={"id": pl.String}).to_dicts() == rows
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert [feature["properties"] for feature in features] == rows
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [rows[0]["lon"], rows[0]["lat"]]}


def test_kept_values_stay_what_they_were(geocnn, trained, write):
    posts = write("posts.jsonl", '{"text": "a", "x": -37.5, "y": [1, null], "z": "-1+1"}\n')
    assert geocnn("predict", trained("mnb_1gram"), posts, "--keep", "x", "y", "z").out.endswith(
        ',-37.5,"[1,null]",\'-1+1\n'
    )
    result = geocnn("predict", trained("mnb_1gram"), write("posts.csv", "text\na\n"), "--keep", "x")
    result.refused("no column is named 'x'")
    assert result.out == ""


def test_scores_on_training_posts_say_so(geocnn, trained, files):
    own, whole = (
        json.loads(geocnn("evaluate", trained("mnb_1gram"), "--json", *flags).out)[0]
        for flags in ([], ["--posts", files / "posts.csv"])
    )
    assert own["learned_posts"] == 0 and whole["learned_posts"] == round(0.7 * whole["posts"])
    assert "flatters" in geocnn("evaluate", trained("mnb_1gram"), "--posts", files / "posts.csv").out


def test_a_failure_leaves_files_as_they_were(geocnn, trained, write, tmp_path):
    run, posts, out = (
        trained("mnb_1gram"),
        write("posts.jsonl", '{"text": "a"}\n{oops\n'),
        write("out.csv", "mine"),
    )
    geocnn("predict", run, posts, "--out", out).refused("line 2")
    geocnn("predict", run, posts, "--out", posts).refused("also an input")
    geocnn("predict", run, posts, "--out", tmp_path / "out.xlsx").refused(".parquet")
    geocnn("predict", run, posts, "--skip-bad", "--keep", "ward", "--out", out).refused("ward")
    assert out.read_text() == "mine" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("header", "line"), [("", '{{"id": "{}", "text": "hello"}}'), ("id,text\n", "{},hello")])
def test_a_pipe_is_answered_line_by_line(trained, header, line):
    command = [sys.executable, "-m", "geocnn", "predict", trained("mnb_1gram"), "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(header)
        for post in "abc":
            print(line.format(post), file=process.stdin, flush=True)
            if post == "a":
                assert process.stdout.readline().startswith("id,rank")
            assert process.stdout.readline().startswith(f"{post},1,")
    assert process.returncode == 0


def test_help_and_predicting_import_only_what_they_need(trained):
    script = f"""
import sys, geocnn.cli
assert not {{"torch", "polars", "numpy"}} & set(sys.modules)
for run in {[str(trained(config)) for config in CONFIGS]}:
    geocnn.Geotagger.load(run).predict("hello")
assert not {{"lightning", "gensim", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_metrics_count_an_untrained_landmark_as_a_miss(geocnn, write, tmp_path):
    landmarks = write("landmarks.csv", "id,lat,lon\na,0.001,1\nb,0.002,1\nc,0.004,1\n")
    rows = [("x", "a", "train")] * 3 + [("y", "b", "train"), ("x", "a", "val")]
    rows += [("x", "a", "test"), ("y", "b", "test"), ("x", "b", "test"), ("x", "c", "test")]
    write_table([pl.DataFrame(rows, ["text", "landmark_id", "part"], orient="row")], tmp_path / "posts.csv")
    geocnn(
        "train",
        "--config",
        "mnb_1gram",
        "--posts",
        tmp_path / "posts.csv",
        "--landmarks",
        landmarks,
        "--split",
        "part",
        "--out",
        tmp_path / "run",
    )
    (result,) = json.loads(geocnn("evaluate", tmp_path / "run", "--json").out)
    assert (result["posts"], result["accuracy@1"], result["accuracy@5"], result["accuracy@20"]) == (
        4,
        0.5,
        0.75,
        0.75,
    )
    assert result["mean_distance_m"] == pytest.approx(111.2, abs=0.1)
    assert result["median_distance_m"] == pytest.approx(55.6, abs=0.1)
    assert result["majority_class"]["accuracy@1"] == 0.25

    others = write("others.csv", "text,landmark_id\nx,a\nx,new\nx,\n")
    (result,) = json.loads(geocnn("evaluate", tmp_path / "run", "--json", "--posts", others).out)
    assert (result["posts"], result["accuracy@1"]) == (2, 0.5)


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("name", FORMATS)
def test_a_kept_name_is_the_canonical_column_or_an_error(name, copies, geocnn, trained, write, tmp_path):
    flags = ["predict", trained("mnb_1gram"), write("posts", FORMATS[name][0](POSTS * copies))]
    geocnn(*flags, "--keep", "text", "created_at", "--out", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").select("text", "created_at").rows() == [
        (post["text"], f"{post['created_at']:%FT%TZ}") for post in POSTS * copies
    ]
    geocnn(*flags, "--keep", "txet").refused("'txet'")


def test_a_kept_field_may_be_null_in_every_post(tagger):
    found = tagger.predict(v1(POSTS[0]) | {"place": None}, keep=["place", "place.name"])
    assert found[["place", "place.name"]].isna().all(axis=None)


def test_a_post_from_no_landmark_gets_no_pin(geocnn, trained, files, tmp_path):
    geocnn("predict", trained("fusion"), files / "posts.csv", "--top", 2, "--out", tmp_path / "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    away = [first["properties"]["p_elsewhere"] > first["properties"]["probability"] for first in features[::2]]
    assert 0 < sum(away) < len(away)
    assert (
        [one["geometry"] is None for one in features[::2]]
        == [one["geometry"] is None for one in features[1::2]]
        == away
    )
