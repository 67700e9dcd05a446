"""Tokens, the vocabulary and word vectors."""

import gzip
import logging
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from gensim import downloader
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st

from geocnn import InputError
from geocnn.config import Config
from geocnn.text.tokens import tokenize
from geocnn.text.vectors import read_vectors, starting_vectors
from geocnn.text.vocabulary import Vocabulary
from tests.plain import plain_tokens


def cut(*texts):
    tokens = tokenize(pl.Series(texts, dtype=pl.String))
    return [tokens.words[int(start) : int(end)].to_list() for start, end in pairwise(tokens.keys.offsets)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Lunch @ Joe’s w/ @Ann_B #NYC", "lunch @ joe 's w / @ann_b #nyc"),
        ("see https://t.co/Ab?x=1, www.a.org", "see <url> <url>"),
        ("Don't!!! :-) <3 at 9:30, Pier 17", "do n't !!! :-) <3 at 9:30 , pier 17"),
        ("Cafe\u0301 𝐁𝐎𝐋𝐃 Família", "café bold família"),
        ("👍🏽👍❤️🇪🇸🇫🇷", "👍 👍 ❤ 🇪🇸 🇫🇷"),
        ("在合肥ok@小明 กิน", "在 合 肥 ok @小明 กิ น"),
        ("नमस्ते 서울 @ann.bsky.social.", "नमस्ते 서울 @ann.bsky.social ."),
        (" \n", ""),
    ],
)
def test_tokens(text, expected):
    assert cut(text) == [expected.split()]


PARTS = [
    *"anstdp#@ :;-)('7.,!<3/東\u0301🇪é\n",
    "http://",
    "https://",
    "www.",
    "n't",
    "'ll",
    "’",
    "\ufe0f",
    "…",
    "\x9d",
    "\u2029",
]


@settings(max_examples=300)
@given(st.lists(st.none() | st.text() | st.lists(st.sampled_from(PARTS)).map("".join), max_size=6))
def test_a_column_is_cut_as_a_regular_expression_cuts_each_text(texts):
    assert cut(*texts) == [plain_tokens(text or "") for text in texts]


@given(st.lists(st.text(), min_size=1, max_size=6))
def test_the_vocabulary_spells_its_tokens_back(texts):
    tokens = tokenize(pl.Series(texts))
    vocabulary = Vocabulary.of(tokens, 1)
    words = vocabulary.spell(tokens)
    assert [words[row] for row in vocabulary.encode(tokens).values] == tokens.words.to_list()


def test_unknown_tokens_keep_their_kind():
    known = tokenize(pl.Series(["zoo @ann"]))
    vocabulary = Vocabulary.of(known, 1)
    rows = vocabulary.encode(tokenize(pl.Series(["@ann @bob #zoo 12 park zoo"]))).values
    assert [vocabulary.spell(known)[row] for row in rows] == [
        "@ann",
        "<user>",
        "<hashtag>",
        "<number>",
        "<unknown>",
        "zoo",
    ]


ENTRIES = ["<user>", "\x85", "nan", '"', "<hashtag>", "zoo", "<number>", "<smile>", "<url>", "!", "unused"]
VECTORS = np.random.default_rng(0).normal(size=(len(ENTRIES), 3)).astype(np.float32)
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in zip(ENTRIES, VECTORS, strict=True))


def started(text, vectors):
    tokens = tokenize(pl.Series([text]))
    vocabulary = Vocabulary.of(tokens, 1)
    words = vocabulary.spell(tokens)
    return dict(
        zip(
            words,
            map(tuple, starting_vectors(words, vocabulary.encode(tokens), Config(vectors=str(vectors)))),
            strict=True,
        )
    )


def test_every_layout_of_a_vectors_file_reads_alike(write, tmp_path):
    keyed = KeyedVectors(3)
    keyed.add_vectors(ENTRIES, VECTORS)
    keyed.save_word2vec_format(tmp_path / "header.txt")
    keyed.save_word2vec_format(str(tmp_path / "binary.bin.gz"), binary=True)
    for path in (
        write("glove.txt", GLOVE),
        write("glove.gz", gzip.compress(GLOVE.encode())),
        tmp_path / "header.txt",
        tmp_path / "binary.bin.gz",
    ):
        found = read_vectors(path, {*ENTRIES[:-1], "absent"})
        assert list(found) == ENTRIES[:-1]
        np.testing.assert_array_equal(list(found.values()), VECTORS[:-1])


def test_distinct_tokens_start_from_the_nearest_vector(write, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("geocnn"), "propagate", True)
    with caplog.at_level(logging.INFO, "geocnn"):
        start = started("@ann @bob #zoo #other zoo 17 :) :D !!! ! http://a.b absent", write("glove.txt", GLOVE))
    assert start["@ann"] == start["@bob"] == start["<user>"] != start["zoo"]
    assert start["#zoo"] == start["zoo"] and start["#other"] == start["<hashtag>"]
    assert start["17"] == start["<number>"] and start[":)"] == start[":d"] and start["!!!"] == start["!"]
    assert "92% of the running text" in caplog.text


def test_a_gensim_name_is_downloaded_once_and_a_failure_names_the_choices(tmp_path, monkeypatch, capsys):
    def download(name):
        print("[====] 100%")
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.gz").write_bytes(gzip.compress(f"{len(ENTRIES)} 3\n{GLOVE}".encode()))

    def offline(*_):
        raise OSError("no network")

    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path))
    monkeypatch.setattr(downloader, "_download", download)
    monkeypatch.setattr(
        downloader,
        "info",
        lambda: {"corpora": {}, "models": {"glove-twitter-200": {"file_name": "glove-twitter-200.gz"}}},
    )
    first = started("zoo", "glove-twitter-200")
    assert capsys.readouterr().out == "" and len(first["zoo"]) == 3
    monkeypatch.setattr(downloader, "info", offline)
    assert started("zoo", "glove-twitter-200") == first
    with pytest.raises(InputError, match=r"no network.*corpus or random"):
        started("zoo", "glove-twitter-25")


@pytest.mark.parametrize("content", ["", "zoo 1 2\n! 1\n", "zoo a b\n", "other 1 2\n"])
def test_a_bad_vectors_file_is_named(content, write):
    with pytest.raises(InputError, match=r"bad\.txt"):
        started("zoo !", write("bad.txt", content))
