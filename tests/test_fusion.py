"""Fusion's evidence, and knowing when not to answer, and why."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from geocnn import Geotagger
from geocnn.config import Config
from geocnn.data.dataset import AWAY, load_dataset
from geocnn.evaluation.metrics import trust
from geocnn.features.bag import Bag, blocks_of
from geocnn.features.crowd import Crowd
from geocnn.features.fields import Fields, seconds_of
from geocnn.features.habits import Habits
from geocnn.features.ngrams import character_ngrams
from geocnn.features.svm import Svm
from geocnn.features.tokens import tokenize
from geocnn.features.visits import SPANS, Visits
from geocnn.models.fusion import holdouts
from geocnn.outcomes import Outcomes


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


@pytest.mark.parametrize("evidence", ["ngrams", "names", "own_visits", "crowd", "network", "cnn", "names,neighbours"])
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
    matrix = Bag.of(posts, "UTC").encode(blocks_of(posts, tokenize(posts["text"]), "UTC"))
    labels = posts["landmark"].to_numpy() * 2 + np.arange(posts.height) % 2  # more classes than one block holds
    svm = Svm.fit(matrix, labels, np.arange(200), 0.5, passes=60, smallest=1e-6)
    plain = matrix.scipy().toarray()
    reference = LinearSVC(C=0.5, fit_intercept=False, tol=1e-6, max_iter=10_000).fit(plain[:200], labels[:200])
    np.testing.assert_allclose(
        svm.scores(matrix)[:, np.argsort(svm.classes)], reference.decision_function(plain), atol=2e-3
    )


def test_character_ngrams_are_equal_when_their_characters_are():
    words = ["família", "familia", "a", "мир", "миру", "milia"]
    plain = [
        f" {word} ".replace("í", "i")[at : at + size]
        for word in words
        for at in range(len(word))
        for size in (3, 4, 5)
        if at + size <= len(word) + 2
    ]
    keys = character_ngrams(tokenize(pl.Series(["#" + " @skipped ".join(words)]))).values.tolist()
    assert [keys.index(key) for key in keys] == [plain.index(gram) for gram in plain]


def test_visit_features_are_plain_sums_over_the_other_posts(data):
    data = replace(data, network=type(data.network)())
    posts = data.placed
    visits = Visits(Fields.of(posts, "UTC", sources=15)).extended(data)
    asked, places = visits.ask(posts), np.tile(np.array([0, 1, 5, -1], np.int32), (posts.height, 1))
    seconds, users = seconds_of(posts), posts["user_id"].to_numpy()
    there = posts["landmark"].to_numpy().clip(-1)[:, None] == places[0]
    others, gaps = ~np.eye(posts.height, dtype=bool), np.abs(seconds - seconds[:, None]) / SPANS[:, None, None]

    crowd, _ = Crowd(visits).features(asked, places)
    np.testing.assert_allclose(np.exp(crowd[0]) - 0.5, others * 1.0 @ there, atol=1e-3)
    np.testing.assert_allclose(np.exp(crowd[-4:]) - 0.05, np.exp(-gaps) * others @ there, atol=1e-3)
    own, _ = Habits(visits).features(asked, places)
    np.testing.assert_allclose(
        np.exp(own[8:12]) - 0.01, (others & (users == users[:, None])) / (1 + gaps) ** 2 @ there, atol=1e-4
    )
    days, off = np.divmod(seconds - seconds[:, None] + 43_200, 86_400)
    alike = (others & (users == users[:, None])) / (1 + ((off - 43_200) / 5400) ** 2)
    np.testing.assert_allclose(np.exp(own[12:14]) - 0.01, [alike @ there, alike * (days % 7 == 0) @ there], atol=1e-4)


def test_the_bag_is_tf_idf_of_unit_length_in_each_block(data):
    bag, posts = Bag.of(data.labelled.head(30), "UTC"), data.labelled.head(60)
    blocks, expected = blocks_of(posts, tokenize(posts["text"]), "UTC"), np.zeros((60, len(bag.idf)))
    for block, post in product(blocks, range(60)):
        grams = bag.grams.find(block[post : post + 1].values)
        known = np.unique(grams[grams >= 0])
        expected[post, known] += bag.idf[known] / np.linalg.norm(bag.idf[[*known, *grams[grams < 0]]])
    expected[:, -1] = 1
    np.testing.assert_allclose(bag.encode(blocks).scipy().toarray(), expected, atol=1e-6)


def test_the_ranker_learns_from_strangers_and_from_the_future(data):
    posts, ways = data.placed, set()
    for known, held, end in holdouts(posts, 0):
        assert not set(known) & set(held)
        future = posts[held]["created_at"].min() > posts[known]["created_at"].max()
        assert future == (end is not None)
        ways.add((future, set(posts[held]["user_id"]).isdisjoint(posts[known]["user_id"])))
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
    truth = np.array([0] * 19 + [1] + [0] * 3 + [1] * 3 + [AWAY] * 4)
    elsewhere = np.random.default_rng(0).integers(5, size=30) / 100
    outcomes = Outcomes(truth, np.zeros((30, 1), int), confidence[:, None], elsewhere, confidence - 0.04, None, {})
    found = trust(outcomes)
    assert found["calibration_error"] == pytest.approx(0.25 / 3)
    assert (found["coverage@90"], found["precision@90"], found["coverage@95"]) == (pytest.approx(2 / 3), 0.95, 0)
    assert found["elsewhere_auroc"] == pytest.approx(roc_auc_score(truth == AWAY, elsewhere))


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
