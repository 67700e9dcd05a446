"""Fusion in the situations that users bring: names, few posts, later posts, a stream, and first visits."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import inputs
from geocnn import Geotagger, geo
from geocnn.data.places import points_of


def read(folder):
    settings = inputs.city_settings(folder)
    return pl.read_csv(settings.pop("posts"), infer_schema=False), settings


def metres(answers, places):
    return geo.distance(answers[["lat", "lon"]].to_numpy(), points_of(places.cast({"lat": float, "lon": float})))


def hits(answers, posts):
    """[post, k]: whether the post's landmark is among its first k + 1 answers."""
    ranked = answers["landmark_id"].to_numpy(object).reshape(posts.height, -1)
    return np.logical_or.accumulate(ranked == posts["landmark_id"].to_numpy()[:, None], axis=1)


def name_scores(tagger):
    named = tagger.landmarks.drop_nulls("name")
    answers = tagger.predict([f"Finally made it to {name}!" for name in named["name"]])
    found = metres(answers, named) <= 150
    return f"{found.mean():.3f} of names found, {(~found & (answers['probability'] > 0.5)).mean():.3f} wrong above 0.5"


def names(folder, settings, rows):
    posts, data = read(folder)
    yield name_scores(Geotagger.fit(posts, split="split", **data | settings))


def few(folder, settings, rows):
    posts, data = read(folder)
    scored = posts.filter(split=rows)
    for count in (0, 50, 200, 1000):
        tagger = Geotagger.fit(posts.filter(split="train").head(count) if count else None, **data | settings)
        answers = tagger.predict(scored)
        right = (metres(answers, scored) <= 200) & (answers["probability"] > answers.get("p_elsewhere", 0))
        yield f"{count} posts: {right.mean():.3f} answered within 200 m; {name_scores(tagger)}"


def later(folder, settings, rows):
    """Trained by default on the earlier posts. Of the later ones, a third keep their geotags."""
    posts, data = read(folder)
    is_earlier = pl.col("split_time").is_in(["train"] if rows == "val" else ["train", "val"])
    tagger, scored = Geotagger.fit(posts.filter(is_earlier), **data | settings), posts.filter(split_time=rows)
    answers = tagger.predict(scored, precision=0.9)
    answered = answers["landmark_id"].notna().to_numpy()
    yield f"precision 0.9: {hits(answers, scored)[answered].mean():.3f} right, {answered.mean():.3f} answered"
    is_tagged = np.random.default_rng(0).random(scored.height) < 1 / 3
    given = scored.with_columns(pl.when(pl.Series(is_tagged)).then(pl.col("landmark_id", "lat", "lon")))
    for context in ("none", "past", "all"):
        yield f"context {context}: Acc@1 {hits(tagger.predict(given, context=context), scored)[~is_tagged].mean():.3f}"


def next_visit(folder, settings, rows):
    """The rows with `target` 1, each knowing every earlier check-in that is no target."""
    posts, data = read(folder)
    tagger, stream = Geotagger.fit(posts, split="split", **data | settings), posts.filter(pl.col("split") != "train")
    is_target = (stream["split"] == rows) & (stream["target"] == "1")
    answers = tagger.predict(stream.with_columns(pl.when(~is_target).then("landmark_id")), top=10, context="past")
    found = hits(answers, stream)[is_target.to_numpy()].mean(axis=0)
    yield ", ".join(f"Acc@{k} {found[k - 1]:.3f}" for k in (1, 5, 10))


def first_visits(folder, settings, rows):
    """Only the posts at a venue that is new to their user."""
    posts, data = read(folder)
    visit, checkins = ["user_id", "landmark_id"], pl.read_csv(data["checkins"], infer_schema=False)
    posts = posts.unique(visit, keep="first", maintain_order=True).join(checkins, visit, "anti", maintain_order="left")
    tagger, scored = Geotagger.fit(posts, split="split", **data | settings), posts.filter(split=rows)
    found = hits(tagger.predict(scored, top=20), scored).mean(axis=0)
    yield ", ".join(f"Acc@{k} {found[k - 1]:.3f}" for k in (1, 5, 20))


SITUATIONS = {each.__name__: each for each in (names, few, later, next_visit, first_visits)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("situation", choices=SITUATIONS)
    parser.add_argument("city", help="a folder with posts.csv and landmarks.csv")
    parser.add_argument("settings", nargs="*", help="as in seed=1")
    parser.add_argument("--rows", choices=["val", "test"], default="test", help="val, for choosing settings")
    given = parser.parse_args()
    for line in SITUATIONS[given.situation](
        given.city, dict(pair.split("=", 1) for pair in given.settings), given.rows
    ):
        print(f"{Path(given.city).name}, {given.situation}: {line}", flush=True)
