"""The cascade: a screen picks the places of a shortlist that the ranker is told of."""

import gc
from dataclasses import replace

import numpy as np
import pytest

from geocnn import Geotagger
from geocnn.io.posts import PostReader
from geocnn.models.fusion.query import Query
from geocnn.models.fusion.screen import Screen


@pytest.fixture(scope="module")
def tagger(trained):
    return Geotagger.load(trained("fusion"))


@pytest.fixture(scope="module")
def posts(city):
    return PostReader().table(city.posts.head(300))


def test_it_finds_the_weights_that_the_posts_were_drawn_by():
    random = np.random.default_rng(0)
    features, is_filled = random.normal(size=(2, 20_000, 6)), np.tile(np.arange(6) < 5, (20_000, 1))
    logits = np.where(is_filled, 2 * features[0] - 0.5 * features[1] + random.gumbel(size=is_filled.shape), -np.inf)
    screen = Screen({"a": 1, "b": 0}).tuned(features, is_filled, logits == logits.max(axis=1, keepdims=True))
    assert screen.weights == pytest.approx({"a": 2, "b": -0.5}, abs=0.05)


def test_the_likely_and_the_favourites_pass_and_no_empty_slot():
    chances = np.array([[0.01, 0.01, 0.02, 0.06, 0.9], [0.5, 9, 9, 9, 9]], np.float32)
    logs, passes = Screen({"a": 1}, least_chance=0.05, favourites=2).apply(np.log(chances)[None], chances < 1)
    np.testing.assert_allclose(np.exp(logs), [chances[0], [1, 0, 0, 0, 0]], atol=1e-6)
    assert passes.tolist() == [[True, True, False, True, True], [True, False, False, False, False]]


def test_a_pair_that_passes_has_the_features_that_it_would_have_without_a_screen(tagger, posts):
    encoder = tagger.predictor.model.tables.encoder
    screened, plain = (
        each.encode(Query.of(posts, encoder.history)) for each in (encoder, replace(encoder, screen=Screen()))
    )
    passes = np.pad(screened["passes"], ((0, 0), (0, 1)), constant_values=True)
    assert 0.1 < passes.mean() < 0.6 and (screened["landmarks"] == plain["landmarks"]).all()
    of_the_pair = [not name.startswith("previous.share_own") for name in encoder.pair_features]  # not of the others
    np.testing.assert_allclose(
        screened["pairs"].values[:, of_the_pair], plain["pairs"].values[passes.ravel()][:, of_the_pair], atol=1e-5
    )


def test_what_does_not_pass_keeps_the_screens_order_and_has_little_probability(tagger, posts):
    model = tagger.predictor.model
    batch = model.encode(posts)
    chances = model(batch).detach().softmax(dim=1).numpy()[:, :-2]
    failed = ~batch["passes"] & (batch["landmarks"] >= 0)
    factors = np.ma.array(chances / np.exp(batch["log_chances"].clip(-80)), mask=~failed)
    assert (factors.max(axis=1) / factors.min(axis=1)).max() == pytest.approx(1, abs=1e-3)
    assert 0 < (chances * failed).sum(axis=1).mean() < 0.05


def test_a_batch_of_many_chunks_is_encoded_as_one(tagger, posts, monkeypatch):
    model = tagger.predictor.model
    expected = model(model.encode(posts)).detach()
    monkeypatch.setattr("geocnn.models.fusion.model.CHUNK", 70)
    np.testing.assert_allclose(model(model.encode(posts)).detach(), expected, atol=1e-4)


def test_a_batch_is_freed_without_the_collector(tagger, posts):
    """The command seldom runs it."""

    def alive():
        return sum(type(each) is Query for each in gc.get_objects())

    gc.disable()
    try:
        before = alive()
        tagger.locate(posts)
        assert alive() == before
    finally:
        gc.enable()
