"""Each fast path gives what the plain version gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from torch.nn.functional import cross_entropy, one_hot
from torch.testing import assert_close

from geocnn import geo
from geocnn.config import load_config
from geocnn.data.fields import NO_TIME, seconds_of
from geocnn.data.loading import load_dataset
from geocnn.inference.calibration import Calibration
from geocnn.inference.ranking import logits_of, rank, rank_in_torch
from geocnn.kernels.ragged import Ragged, offsets_of
from geocnn.models import model_class
from geocnn.models.base import take
from geocnn.models.layers.pooling import max_over_windows, max_over_windows_in_torch
from geocnn.text.tokens import tokenize
from geocnn.training.optimizers import RowAdam
from tests.plain import PlainCnn, PlainVit, convolutions, padded, pooled


def prepared(name, **settings):
    config = load_config(name, **{"demo_size": 300, "vectors": "random", "dimensions": 16, "filters": 8, **settings})
    data = next(load_dataset(config).folds(config))
    torch.manual_seed(0)
    return model_class(config.model).prepare(config, data.part("train")).eval(), data


@pytest.mark.parametrize("pool", [max_over_windows, max_over_windows_in_torch])
@given(
    lengths=st.lists(st.integers(0, 6), min_size=1, max_size=5),
    widths=st.sampled_from([(1, 2, 3), (4,), (2, 6)]),
)
def test_pooling_is_a_convolution_of_padded_one_hot_words(pool, lengths, widths):
    torch.manual_seed(0)
    posts = Ragged(np.random.default_rng(0).permutation(30)[: sum(lengths)], offsets_of(np.array(lengths)))
    table, bias = torch.randn(30, sum(widths), 5, requires_grad=True), torch.randn(5 * len(widths))
    layers = convolutions(table.permute(1, 2, 0), bias, widths)
    expected = pooled(layers, one_hot(padded(posts, 6), 31)[:, :, 1:].float())
    found = (pool(table, posts, widths, 6).flatten(1) + bias).relu()
    assert_close(found, expected)
    assert_close((pool(table.detach(), posts, widths, 6).flatten(1) + bias).relu(), expected)
    for features in (found, expected):
        features.square().sum().backward()
    assert_close(table.grad, torch.cat([layer.weight.grad.permute(1, 2, 0) for layer in layers], dim=1))


@pytest.mark.parametrize("max_tokens", [50, 12])
def test_the_cnn_has_the_logits_and_gradients_of_conv1d(max_tokens):
    fast, data = prepared("cnn_meta", max_tokens=max_tokens)
    for part in fast.convolutions.values():
        torch.nn.init.normal_(part.bias, std=0.1)
    plain, batch = PlainCnn(fast).eval(), fast.examples(data.part("train"), None)
    with torch.no_grad():  # the folded table, filled in two goes
        assert_close(fast(take(batch, slice(9))), plain(batch)[:9], atol=2e-5, rtol=0)
        assert_close(fast(batch), plain(batch), atol=2e-5, rtol=0)
    for model in (fast, plain):
        cross_entropy(model(batch), torch.from_numpy(batch["target"])).backward()
    assert_close(fast.embedding.weight.grad.to_dense(), plain.embedding.weight.grad[1:])
    for name, part in fast.convolutions.items():
        assert_close(
            part.weight.grad,
            torch.cat([layer.weight.grad.permute(2, 0, 1) for layer in plain.branches[name]]),
        )


def test_row_adam_is_adam_on_the_rows_of_a_batch():
    torch.manual_seed(0)
    start, words = torch.randn(9, 4), torch.tensor([1, 5, 5, 7])
    tables = [
        torch.nn.Embedding.from_pretrained(start.clone(), freeze=False, sparse=sparse) for sparse in (True, False)
    ]
    optimizers = [
        kind(table.parameters(), 0.1) for kind, table in zip((RowAdam, torch.optim.Adam), tables, strict=True)
    ]

    def step(words):
        for table, optimizer in zip(tables, optimizers, strict=True):
            table(words).sin().sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    for _ in range(5):
        step(words)
    assert_close(tables[0].weight, tables[1].weight)
    before = tables[0].weight.clone()
    step(words[:1])
    assert (tables[0].weight != before).any(dim=1).nonzero().flatten().tolist() == [1]


@pytest.mark.parametrize("longest", [1, 2, 3])
def test_naive_bayes_is_scikit_learns(longest):
    model, data = prepared(f"mnb_{longest}gram")
    train, test = data.part("train").labelled, data.part("test").labelled
    counter = CountVectorizer(
        tokenizer=lambda text: tokenize(pl.Series([text])).words.to_list(),
        token_pattern=None,
        ngram_range=(1, longest),
    )
    reference = MultinomialNB(alpha=model.config.smoothing).fit(counter.fit_transform(train["text"]), train["landmark"])
    np.testing.assert_allclose(
        model(model.encode(test)).softmax(1),
        reference.predict_proba(counter.transform(test["text"])),
        atol=1e-4,
    )


def test_vit_scores_a_batch_as_it_would_each_post_plainly():
    model, data = prepared("vit")
    posts, plain = data.part("test").labelled.head(20), PlainVit(model)
    expected = [plain.scores(post)[model.tables.landmarks] for post in posts.iter_slices(1)]
    np.testing.assert_allclose(model(model.encode(posts)), expected, atol=1e-3)


@pytest.mark.parametrize("hidden", [64, 7])
def test_fusions_kernel_is_its_layers(hidden):
    model, data = prepared("fusion", hidden=hidden, shortlist=hidden)
    batch = model.encode(data.labelled.head(37))
    model.ranker.pair_scale.measure(batch["pairs"].values)
    with torch.no_grad():
        found = model(batch)
    assert_close(found, model(batch).detach())


def test_threads_fill_one_folded_table():
    model, data = prepared("cnn_meta")
    batch = model.encode(data.labelled)
    with ThreadPoolExecutor(8) as pool:
        rows = pool.map(torch.no_grad()(lambda row: model(take(batch, slice(row, row + 1)))), range(len(batch["text"])))
    assert_close(torch.cat(list(rows)), model(batch).detach(), atol=2e-5, rtol=0)


def test_new_weights_are_folded_anew():
    model, data = prepared("cnn_meta")
    batch = model.encode(data.labelled)
    with torch.no_grad():
        model(batch)
        model.load_state_dict({name: -weight for name, weight in model.state_dict().items()})
        found = model(batch)
    assert_close(found, model(batch).detach(), atol=2e-5, rtol=0)


def test_the_ranking_of_any_device_is_the_same():
    model, data = prepared("mlp_bow")
    batch, calibration = model.encode(data.labelled), Calibration(0.01, lead=1)
    ((candidates, logits),) = logits_of(model, batch)
    found, expected = rank_in_torch(logits, candidates, 7, calibration), rank(model, batch, 7, calibration)
    assert_close(vars(found), vars(expected))


def test_ranking_is_a_sorted_softmax():
    model, data = prepared("mlp_bow")
    batch = model.encode(data.labelled)
    expected = (model(batch).detach() / 0.01).softmax(1).topk(7)
    found = rank(model, batch, 7, Calibration(temperature=0.01))
    np.testing.assert_array_equal(found.landmarks, model.tables.landmarks[expected.indices])
    np.testing.assert_allclose(found.probabilities, expected.values, rtol=1e-5)


@pytest.mark.parametrize("zone", ["Europe/Madrid", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_local_times_are_polars(zone):
    seconds = np.random.default_rng(0).integers(-(10**9), 3 * 10**9, 50_000)
    times = pl.Series("created_at", [*seconds * 10**6, None]).cast(pl.Datetime("us", "UTC"))
    expected = times.dt.convert_time_zone(zone).dt.replace_time_zone(None).dt.epoch("s").fill_null(NO_TIME)
    np.testing.assert_array_equal(seconds_of(times.to_frame(), zone), expected)


@pytest.mark.parametrize("centre", [(0, 0), (60, 179.999), (-41, 173)])
def test_the_spatial_index_finds_the_nearest_by_haversine(centre):
    points, targets = centre + np.random.default_rng(0).normal(0, 0.01, (2, 200, 2))
    (lat, lon), (lat2, lon2) = np.radians(points).T[:, :, None], np.radians(targets).T
    haversine = np.sin((lat - lat2) / 2) ** 2 + np.cos(lat) * np.cos(lat2) * np.sin((lon - lon2) / 2) ** 2
    metres = 2 * 6_371_008.8 * np.arcsin(np.sqrt(haversine))
    index, found = geo.nearest(points, targets)
    np.testing.assert_array_equal(index, metres.argmin(axis=1))
    np.testing.assert_allclose(found, metres.min(axis=1), atol=1e-3)
