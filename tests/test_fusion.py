"""Fusion's evidence, and knowing when not to answer, and why."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from geocnn import Geotagger, geo
from geocnn.config import Config
from geocnn.data.fields import seconds_of
from geocnn.data.loading import load_dataset
from geocnn.data.network import Network
from geocnn.data.places import points_of
from geocnn.evaluation.metrics import trust
from geocnn.kernels.svm import BLOCK, Svm
from geocnn.models.fusion.evidence.crowd import Crowd
from geocnn.models.fusion.evidence.neighbours import Neighbours
from geocnn.models.fusion.evidence.own_visits import UserHistory
from geocnn.models.fusion.history import History
from geocnn.models.fusion.holdouts import TrainingSet, holdouts
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.shortlist import Shortlist
from geocnn.models.fusion.vectorizer import Vectorizer, blocks_of
from geocnn.models.fusion.visits import SPANS
from geocnn.runs.scored_rows import ScoredRows
from geocnn.sentinels import ELSEWHERE
from geocnn.text.ngrams import character_ngrams
from geocnn.text.tokens import tokenize
from tests.conftest import by_post


@pytest.fixture(scope="module")
def data():
    return load_dataset(Config(demo_size=400))


def summary(geocnn, run):
    return json.loads(geocnn("evaluate", run, "--json").out)[0]


def test_it_beats_both_papers_and_knows_elsewhere(trained, geocnn):
    fusion, *papers = (summary(geocnn, trained(config)) for config in ("fusion", "cnn_meta", "vit"))
    assert fusion["accuracy@1"] > max(paper["accuracy@1"] for paper in papers)
    assert fusion["elsewhere_auroc"] > 0.6 and papers[0]["elsewhere_auroc"] is None
    assert fusion["calibration_error"] < 0.1


@pytest.mark.parametrize(
    "evidence", ["ngrams", "mentions", "own_visits", "crowd", "network", "cnn", "names,neighbours"]
)
def test_each_kind_of_evidence_works_alone(evidence, geocnn, data_flags, tmp_path):
    geocnn("train", *data_flags, "--evidence", evidence, "--shortlist", 16, "--out", tmp_path / "run")
    result = summary(geocnn, tmp_path / "run")
    assert result["model"] == "fusion" and result["accuracy@1"] > result["majority_class"]["accuracy@1"] + 0.02


def test_two_landmarks_are_told_apart_by_their_words(geocnn, write, tmp_path):
    random, words = np.random.default_rng(0), [f"word{number}" for number in range(30)]
    rows = [f"{at},{' '.join(random.choice(words[at * 10 :][:20], 4))}\n" for at in [0] * 250 + [1] * 200]
    posts, landmarks = (
        write("posts.csv", "landmark_id,text\n" + "".join(rows)),
        write("l.csv", "id,lat,lon\n0,1,1\n1,1.1,1\n"),
    )
    geocnn("train", "--posts", posts, "--landmarks", landmarks, "--seed", 1, "--out", tmp_path / "run")
    assert summary(geocnn, tmp_path / "run")["accuracy@1"] > 0.85


def test_the_svm_is_scikit_learns(data):
    posts = data.labelled
    matrix = Vectorizer.fit(posts, "UTC").encode_all(posts)
    labels = posts["landmark"].to_numpy() * 4 + np.arange(posts.height) % 4
    svm = Svm.fit(matrix, labels, np.arange(200), 0.5, passes=60, smallest=1e-6)
    assert len(svm.classes) > BLOCK
    plain = matrix.scipy().toarray()
    reference = LinearSVC(C=0.5, fit_intercept=False, tol=1e-6, max_iter=10_000).fit(plain[:200], labels[:200])
    np.testing.assert_allclose(
        svm.scores(matrix)[:, np.argsort(svm.classes)], reference.decision_function(plain), atol=2e-3
    )


@pytest.mark.parametrize("sizes", [(3, 4, 5), (4,)])
def test_character_ngrams_are_equal_when_their_characters_are(sizes):
    words = ["família", "familia", "a", "мир", "миру", "milia"]
    plain = [
        f" {word} ".replace("í", "i")[at : at + size]
        for word in words
        for at in range(len(word))
        for size in sizes
        if at + size <= len(word) + 2
    ]
    keys = character_ngrams(tokenize(pl.Series(["#" + " @skipped ".join(words)])), sizes[0], sizes[-1]).values.tolist()
    assert [keys.index(key) for key in keys] == [plain.index(gram) for gram in plain]


@pytest.fixture(scope="module")
def asked(data):
    """The train posts, as a query of their own history, and a shortlist of three landmarks for each."""
    data = replace(data, network=Network())
    query = Query.of(data.with_targets, History.of(data, Config()))
    landmarks = np.tile(np.array([0, 1, 5], np.int32), (query.posts.height, 1))
    return query, Shortlist(landmarks, np.zeros(landmarks.shape, np.float32)).pairs()


def test_visit_features_are_plain_sums_over_the_other_posts(asked):
    posts, places = asked[0].posts, asked[1].places[:1].values
    seconds, users = seconds_of(posts), posts["user_id"].to_numpy()
    there, apart = posts["landmark"].to_numpy()[:, None] == places, seconds - seconds[:, None]
    others = ~np.eye(posts.height, dtype=bool)
    same_user = others & (users == users[:, None])
    crowd, own = (by_post(source.features(*asked), posts.height) for source in (Crowd(), UserHistory()))

    np.testing.assert_allclose(np.exp(crowd["log_visits"]) - 0.5, others * 1.0 @ there, atol=1e-3)
    days, off = np.divmod(apart + 43_200, 86_400)
    like_hour = 1 / (1 + ((off - 43_200) / 5400) ** 2)
    weights = {"ever": 1.0, "like_hour": like_hour, "like_weekday": like_hour * (days % 7 == 0)}
    for name, span in SPANS.items():
        faded, weights[name] = np.exp(-abs(apart) / span) * others, 1 / (1 + abs(apart) / span) ** 2
        np.testing.assert_allclose(np.exp(crowd[f"log_count_{name}"]) - 0.05, faded @ there, atol=1e-3)
        np.testing.assert_allclose(np.exp(crowd[f"log_total_{name}"]) - 0.05, faded.sum(axis=1), atol=1e-3)
    for name, weight in weights.items():
        np.testing.assert_allclose(np.exp(own[f"log_count_{name}"]) - 0.01, same_user * weight @ there, atol=1e-4)
    gaps = np.where(same_user[:, :, None] & there, abs(apart)[:, :, None], 3650 * 86_400).min(axis=1)
    np.testing.assert_allclose(own["recency"], -np.log1p(gaps / 3600), rtol=1e-5)


def test_a_users_votes_are_plain_sums_over_their_other_posts(asked):
    posts = asked[0].posts
    seconds, users = seconds_of(posts), posts["user_id"].to_numpy()
    hours, same_user = (
        abs(seconds - seconds[:, None]) / 3600,
        (users == users[:, None]) & ~np.eye(len(users), dtype=bool),
    )
    votes = (
        same_user
        * (0.2 + 1 / (1 + hours / 240) + 5 / (1 + hours / 3))
        @ (posts["landmark"].to_numpy()[:, None] == np.arange(40))
    )
    found = UserHistory().candidates(asked[0])["visited"]().scipy().toarray()
    np.testing.assert_allclose(found, votes / (votes.sum(axis=1, keepdims=True) + 1), atol=1e-6)


def test_neighbours_share_their_evidence_by_distance(asked, data):
    query, pairs = asked
    shares = np.random.default_rng(0).random((query.posts.height, 4))
    features = Neighbours(["x"]).features(query, replace(pairs, features={"x": shares.ravel}))
    found = by_post(features, query.posts.height)["x_within_1200m"]
    points = points_of(data.landmarks)[[0, 1, 5]]
    closeness = (1 - np.eye(3)) / (1 + (geo.distance(points, points[:, None]) / 1200) ** 2) ** 2
    np.testing.assert_allclose(np.exp(found) - 0.003, np.pad(shares[:, :3] @ closeness, ((0, 0), (0, 1))), atol=1e-5)


def test_tf_idf_has_unit_length_in_each_block(data):
    tfidf, posts = Vectorizer.fit(data.labelled.head(30), "UTC").tfidf, data.labelled.head(60)
    blocks, expected = blocks_of(posts, tokenize(posts["text"]), "UTC", [], (4, 4)), np.zeros((60, len(tfidf.idf)))
    for block, post in product(blocks, range(60)):
        grams = tfidf.grams.find(block[post : post + 1].values)
        known = np.unique(grams[grams >= 0])
        expected[post, known] += tfidf.idf[known] / np.linalg.norm(tfidf.idf[[*known, *grams[grams < 0]]])
    expected[:, -1] = 1
    np.testing.assert_allclose(tfidf.encode(blocks).scipy().toarray(), expected, atol=1e-6)


def test_the_ranker_learns_from_strangers_and_from_the_future(data):
    posts, ways = data.with_targets, set()
    for holdout in holdouts(TrainingSet(data, Config(), None, None)):
        known, held = posts[holdout.known], posts[holdout.held]
        assert not set(holdout.known) & set(holdout.held)
        future = held["created_at"].min() > holdout.past.visits["created_at"].max()
        assert future == (holdout.way == "time")
        ways.add((future, set(held["user_id"]).isdisjoint(known["user_id"])))
    assert ways == {(False, False), (False, True), (True, False)}


def test_a_name_reaches_a_landmark_with_no_post(trained, geocnn, write, tmp_path):
    geocnn(
        "update",
        trained("fusion"),
        "--landmarks",
        write("new.csv", "id,name,lat,lon\nnew,Quixy Wharf,-41,173\n"),
        "--out",
        tmp_path / "b",
    )
    assert Geotagger.load(tmp_path / "b").predict("baba @ Quixy Wharf")["landmark_id"][0] == "new"


def test_trust_metrics():
    confidence = np.array([0.95] * 20 + [0.55] * 10, np.float32)
    truth = np.array([0] * 19 + [1] + [0] * 3 + [1] * 3 + [ELSEWHERE] * 4)
    elsewhere = np.random.default_rng(0).integers(5, size=30) / 100
    outcomes = ScoredRows(
        truth, np.zeros((30, 1), int), confidence[:, None], elsewhere, confidence - 0.04, None, None, {}
    )
    found = trust(outcomes)
    assert found["calibration_error"] == pytest.approx(0.25 / 3)
    assert (found["coverage@90"], found["precision@90"], found["coverage@95"]) == (pytest.approx(2 / 3), 0.95, 0)
    assert found["elsewhere_auroc"] == pytest.approx(roc_auc_score(truth == ELSEWHERE, elsewhere))


def test_precision_leaves_doubtful_posts_blank(trained, city):
    tagger, posts = Geotagger.load(trained("fusion")), city.posts.head(200).drop("id")
    every, sure = tagger.predict(posts, top=3), tagger.predict(posts, top=3, precision=0.8)
    blank = sure[sure["landmark_id"].isna()]
    assert (
        0 < len(blank) < 200
        and len(sure) == 600 - 2 * len(blank)
        and blank[["name", "lat", "probability"]].isna().all(axis=None)
    )
    assert sure["id"].unique().tolist() == every["id"].unique().tolist()
    best = every[every["rank"] == 1].set_index("id")["probability"]
    assert best[blank["id"]].median() < 0.5 <= best.drop(blank["id"]).min()
    explained = set(tagger.explain(posts)["id"])
    assert set(tagger.explain(posts, precision=0.8)["id"]) == explained - set(blank["id"]) != explained


@pytest.mark.parametrize("config", ["cnn_meta", "vit", "fusion"])
def test_removing_the_top_reason_costs_most(config, trained, city):
    tagger = Geotagger.load(trained(config))
    for post in city.posts.head(6).with_columns(pl.col("created_at").dt.offset_by("1s")).to_dicts():
        why = tagger.explain(post, top=3)

        def fall(kind, reason, post=post, why=why):
            without = (
                {"text": " ".join(word for word in post["text"].split(" ") if word != reason)}
                if kind == "word"
                else {reason: None}
            )
            table = tagger.predict(post | without, top=24).set_index("landmark_id")
            return why["probability"][0] - table["probability"][why["landmark_id"][0]]

        falls = [fall(*reason) for reason in zip(why["kind"], why["reason"], strict=True)]
        assert falls == pytest.approx(why["weight"].tolist(), abs=1e-3)
        assert falls[0] > 0 and all(falls[0] >= fall("word", word) - 1e-3 for word in post["text"].split())
        first = why["reason"][0] if why["kind"][0] == "word" else f"[{why['reason'][0]}]"
        assert tagger.predict(post, explain=True)["reasons"][0].startswith(first)
    assert tagger.explain([]).empty and tagger.predict([""], explain=True)["reasons"].isna().all()
