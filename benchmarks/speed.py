"""Time geocnn beside its peers, and print ratios and peak memory. Every measure runs in a process of its own."""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import inputs, peers
from geocnn import geo
from geocnn.config import LabelOptions, load_config
from geocnn.data.demo import demo_city
from geocnn.data.labels import label
from geocnn.data.loading import load_dataset
from geocnn.data.places import points_of
from geocnn.inference.calibration import Calibration
from geocnn.io.posts import PostReader
from geocnn.io.writing import write_table
from geocnn.text.vectors import read_vectors
from geocnn.threads import threaded_map

CORES = len(os.sched_getaffinity(0))
MILLION = 1_000_000
CHIEF, OTHERS = ("cnn_meta", "fusion"), ("mnb_3gram", "mlp_bow", "cnn_1hot", "vit")
TURNS = 3
WITHOUT_AVX512 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def seconds(work, repeats=1):
    """The median of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def _with_peak(measure, *arguments):
    value = measure(*arguments)
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return value, max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1e6


def apart(measure, *arguments):
    """The measure's value and its peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, measure, *arguments).result()


def in_turns(measures):
    """The median value and peak of each measure. They take turns, as a shared machine's speed drifts."""
    turns = [[apart(*measure) for measure in measures.values()] for _ in range(TURNS)]
    return dict(zip(measures, np.median(turns, axis=0).tolist(), strict=True))


def report(work, ours, peer="", theirs=None, unit="posts/s"):
    """A row of the table. The ratio is how many times as fast geocnn is."""

    def cell(value, peak):
        return f"{value:,.0f} {unit}, {peak:.2f} GB" if value >= 100 else f"{value:.3g} {unit}, {peak:.2f} GB"

    ratio = f"{(ours[0] / theirs[0]) ** (1 if unit.endswith('/s') else -1):.2f}x" if theirs else ""
    print(f"| {work} | {cell(*ours)} | {peer} | {cell(*theirs) if theirs else ''} | {ratio} |", flush=True)


def split_of(config, **settings):
    config = load_config(config, **settings)
    return config, next(load_dataset(config).folds(config))


def command(*words):
    return seconds(lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True))


def load(run):
    from geocnn import Geotagger

    return Geotagger.load(run)


# Predicting, from real posts.


def python_rate(run, posts, count):
    tagger, table = load(run), pl.read_parquet(posts, n_rows=count).to_pandas()
    tagger.predict(table[:10], top=5)
    return count / seconds(lambda: tagger.predict(table, top=5))


def command_rate(run, posts, count):
    return count / command("-m", "geocnn", "predict", run, posts, "--top", 5, "--out", posts.with_name("out.csv"))


def latency_ms(run, posts, as_record):
    tagger, table = load(run), pl.read_parquet(posts, n_rows=1000)
    items = iter(json.loads(table.write_json()) if as_record else table["text"].to_list())
    return 1000 * seconds(lambda: tagger.predict(next(items), top=5), 1000)


def start_up(*words):
    return median(command(*words) for _ in range(5))


def peer_rate(kind, city, posts, count, start):
    """Fit, wait for the other processes, and predict."""
    _, data = split_of("fusion", **city)
    peer, table = kind(data.timezone), pl.read_parquet(posts, n_rows=count)
    fitting = seconds(lambda: peer.fit(data.part("train").labelled))
    if start:
        start.wait()
    return fitting, count / seconds(lambda: [peer.rank(piece) for piece in table.iter_slices(10_000)])


def on_each_core(rate, *arguments):
    """The sum of a `rate` that starts at a barrier. fastText predicts on one thread, so it gets a process a core."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(CORES, spawn) as pool:
        start = manager.Barrier(CORES)
        tasks = [pool.submit(rate, *arguments, start) for _ in range(CORES)]
        return sum(task.result() for task in tasks)


def fasttext_rate(city, posts, start):
    return peer_rate(peers.FastText, city, posts, 100_000, start)[1]


def training_seconds(config, out, settings):
    import geocnn.training.pipeline  # noqa: F401 - importing is not training

    return seconds(lambda: inputs.trained(config, out, **settings))


def labelled(city):
    return inputs.city_settings(city) | {"split": "split"}


@cache
def posts_of(city, work):
    """A million, made from those that no run has learned from, since fusion is quicker on posts that it is sure of."""
    real = PostReader(keep=["split"]).table(labelled(city)["posts"])
    posts = inputs.distinct_posts(real.filter(pl.col("kept:split") != "train"), MILLION)
    for name, table in (("posts.parquet", posts), ("posts.csv", posts), ("ten.csv", posts.head(10))):
        write_table([table], work / name)
    return work / "posts.parquet"


@cache
def run_of(name, city, work):
    """The folder, and what it cost to train."""
    return work / name, apart(training_seconds, name, work / name, labelled(city) | {"vectors": "corpus"})


def beside_fasttext(measures, city, work):
    rates = in_turns({"fastText": (on_each_core, fasttext_rate, labelled(city), posts_of(city, work)), **measures})
    for name in measures:
        report(name, rates[name], "fastText", rates["fastText"])


def predicting(city, work):
    posts, measures = posts_of(city, work), {}
    for name in CHIEF:
        run, _ = run_of(name, city, work)
        measures[f"{name}, raw posts to top 5, Python"] = python_rate, run, posts, 400_000
        measures[f"{name}, the command on a million rows"] = command_rate, run, work / "posts.csv", MILLION
    beside_fasttext(measures, city, work)


def baselines(city, work):
    posts, (run, fit) = posts_of(city, work), run_of("fusion", city, work)
    measures = {f"{name}, Python": (python_rate, run_of(name, city, work)[0], posts, 200_000) for name in OTHERS}
    beside_fasttext(measures, city, work)
    (svm_fit, svm_rate), svm_peak = apart(peer_rate, peers.Svm, labelled(city), posts, 30_000, None)
    report("fusion, Python", apart(python_rate, run, posts, 200_000), "SVM", (svm_rate, svm_peak))
    report("fusion, all of training", fit, "SVM, one fit", (svm_fit, svm_peak), "s")


def starting(city, work):
    posts, torch = posts_of(city, work), apart(start_up, "-c", "import torch")
    for name in CHIEF:
        run, _ = run_of(name, city, work)
        words = "-m", "geocnn", "predict", run, work / "ten.csv"
        report(f"{name}, one text", apart(latency_ms, run, posts, False), unit="ms")
        report(f"{name}, one record", apart(latency_ms, run, posts, True), unit="ms")
        report(f"{name}, the command on ten rows", apart(start_up, *words), "import torch", torch, "s")
        os.environ["NUMBA_CACHE_DIR"] = str(work / f"kernels of {name}")
        first, second = apart(command, *words), apart(command, *words)
        report(f"{name}, the first predict after an install", first, "the second", second, "s")
        del os.environ["NUMBA_CACHE_DIR"]


def locate_rate(run, posts):
    tagger, table = load(run), pl.read_parquet(posts).to_pandas()
    tagger.locate(table[:10])
    return len(table) / seconds(lambda: tagger.locate(table))


def cell_rate(run, tagged, posts, loss, start):
    """fastText on the run's cells. One epoch will do, since how long it has learned does not change its speed."""
    tagger, train, table = load(run), PostReader().table(tagged), pl.read_parquet(posts, n_rows=30_000)
    cells = geo.nearest(points_of(train), points_of(tagger.landmarks))[0]
    peer = peers.FastText(tagger.metadata.timezone, epochs=1)
    peer.settings["loss"] = loss
    peer.fit(train.with_columns(landmark=cells))
    start.wait()
    return table.height / seconds(lambda: [peer.rank(piece, 1) for piece in table.iter_slices(10_000)])


def locating(city, work):
    """For a city without a list, whose posts all have points."""
    tagged, run, posts = work / "tagged.parquet", work / "cells", work / "untagged.parquet"
    real = PostReader(keep=["split"]).table(inputs.city_settings(city)["posts"])
    write_table([real.filter(pl.col("kept:split") == "train")], tagged)
    write_table([inputs.distinct_posts(real, 200_000)], posts)
    command("-m", "geocnn", "locate", tagged, "--save", run, "--out", work / "out.csv")
    measures = {loss: (on_each_core, cell_rate, run, tagged, posts, loss) for loss in ("softmax", "hs")}
    words = "-m", "geocnn", "locate", posts, "--run", run, "--out", work / "out.csv"
    found = in_turns(measures | {"python": (locate_rate, run, posts), "command": (command, *words)})
    took, peak = found["command"]
    for loss in measures:
        report("locate with a run, Python", found["python"], f"fastText, {loss}", found[loss])
        report("locate --run, the command", (200_000 / took, peak), f"fastText, {loss}", found[loss])


# The CNN at the size of Lim et al.'s data.


def _cnn(settings):
    from geocnn.models.cnn import Cnn

    config, data = split_of("cnn_meta", **settings, vectors="random", batch_size=256)
    return Cnn.prepare(config, data.part("train")), data


def cnn_training_rate(settings):
    """A whole epoch through the harness, with its encoding, validation and checkpoints."""
    from geocnn.training.fitting import examples_of, fit

    model, data = _cnn(settings)
    with TemporaryDirectory() as folder:
        return data.part("train").labelled.height / seconds(
            lambda: fit(model, examples_of(model, data.part("train")), data.part("val"), 1, Path(folder))
        )


def plain_training_rate(settings, device):
    import torch

    from geocnn.models.base import take
    from tests.plain import PlainCnn

    model, data = _cnn(settings)
    plain, examples = PlainCnn(model).to(device), model.examples(data.part("train"), None)
    adam, random = torch.optim.Adam(plain.parameters()), np.random.default_rng(0)

    def step():
        batch = take(examples, random.integers(len(examples["target"]), size=256))
        loss = torch.nn.functional.cross_entropy(plain(batch), torch.from_numpy(batch["target"]).to(device))
        loss.backward()
        adam.step()
        adam.zero_grad()
        loss.item()

    return 256 / seconds(step, 40)


def encoded_rate(settings, plain, device):
    """Each in the batches that suit it, on one thread's call, once every word has come up."""
    import torch

    from geocnn.inference.ranking import rank
    from geocnn.models.base import take
    from tests.plain import PlainCnn

    model, data = _cnn(settings)
    batch, reference = model.eval().to(device).encode(data.labelled), PlainCnn(model).eval().to(device)
    if not plain:
        return data.labelled.height / seconds(lambda: rank(model, batch, 5, Calibration()), 3)
    size = 256 if device == "cpu" else 4096
    parts = (take(batch, slice(start, start + size)) for start in range(0, data.labelled.height, size))
    with torch.no_grad():
        return size / seconds(lambda: reference(next(parts)).softmax(1).topk(5).indices.cpu(), 60)


def raw_rate(settings, device):
    """Posts in memory to their top 5 on every core; with no device, only as far as their words' numbers."""
    from geocnn.inference.predictor import Predictor

    model, data = _cnn(settings)
    predictor, posts = Predictor(model.eval().to(device or "cpu"), data.landmarks), data.labelled
    if device:
        return posts.height / seconds(lambda: predictor.rank_all(posts, 5), 3)
    return posts.height / seconds(lambda: list(threaded_map(model.encode, posts.iter_slices(model.chunk_size))), 3)


def cnn(_, work):
    import torch

    settings, device = inputs.generated(work / "lim", inputs.LIM), "cuda" if torch.cuda.is_available() else "cpu"
    ours, plain = apart(cnn_training_rate, settings), apart(plain_training_rate, settings, device)
    report(f"cnn_meta, training on {device}", ours, "plain CNN", plain)
    ours, plain = (apart(encoded_rate, settings, plain, device) for plain in (False, True))
    report(f"cnn_meta, ready ids to top 5 on {device}", ours, "plain CNN", plain)
    ours, tokeniser = (apart(raw_rate, settings, where) for where in (device, None))
    report(f"cnn_meta, raw posts to top 5 on {device}", ours, "its own tokeniser", tokeniser)


def fusion(_, work):
    report(
        "fusion, training on 266,931 posts",
        apart(training_seconds, "fusion", work / "run", inputs.generated(work / "lim", inputs.LIM) | {"refit": False}),
        unit="s",
    )


# VIT at the size of Cao et al.'s data.


def vit_rates(settings):
    from geocnn.inference.predictor import Predictor
    from geocnn.models.vit import Vit
    from tests.plain import PlainVit

    config, data = split_of("vit", **settings)
    start = time.perf_counter()
    model = Vit.prepare(config, data.part("train"))
    training = time.perf_counter() - start
    predictor = Predictor(model.eval(), data.landmarks)
    posts, plain, found = data.part("test").labelled.head(10_000), PlainVit(model), {}
    ours = posts.height / seconds(lambda: found.update(ours=predictor.rank_all(posts, 20).landmarks))
    theirs = 200 / seconds(lambda: found.update(plain=[plain.scores(post) for post in posts.head(200).iter_slices(1)]))
    for ranked, scores in zip(
        found["ours"], found["plain"], strict=False
    ):  # the same top 20, but for the order of ties
        np.testing.assert_allclose(scores[ranked], np.sort(scores)[::-1][:20], atol=1e-3)
    return training, ours, theirs


def vit(_, work):
    (training, ours, plain), peak = apart(vit_rates, inputs.generated(work / "cao", inputs.CAO, network=True))
    report("vit, training", (training, peak), unit="s")
    report("vit, ranking 19,084 venues", (ours, peak), "a post at a time", (plain, peak))


# Reading.


def labelling_rate(path, landmarks):
    reader = PostReader()
    return MILLION / seconds(lambda: label(reader.whole(reader.files([path])), landmarks, LabelOptions()))


def reading_rate(path):
    return MILLION / seconds(lambda: PostReader().table(path))


def json_loop_rate(path):
    def pick(line):
        tweet = json.loads(line)
        user, point = tweet["user"], (tweet.get("coordinates") or {}).get("coordinates", (None, None))
        text = tweet.get("extended_tweet", {}).get("full_text") or tweet["text"]
        flags = "extended_entities" in tweet, "retweeted_status" in tweet
        return (
            tweet["id_str"],
            user["id_str"],
            tweet["created_at"],
            text,
            tweet.get("source"),
            user["location"],
            *flags,
            *point,
        )

    with path.open() as file:
        return MILLION / seconds(lambda: list(map(pick, file)))


def reading(_, work):
    city, path = demo_city(MILLION, landmarks=242, words=100_000), work / "tweets.jsonl"
    for whole in (True, False):
        with path.open("w") as file:
            file.writelines(inputs.tweet(post, whole) + "\n" for post in city.posts.iter_rows(named=True))
        measures = {
            "loop": (json_loop_rate, path),
            f"reading a million tweets of {path.stat().st_size / 1e9:.1f} kB": (reading_rate, path),
            "the same, and labelling them": (labelling_rate, path, city.landmarks),
        }
        loop = (rates := in_turns(measures)).pop("loop")
        for name, rate in rates.items():
            report(name, rate, "json.loads loop", loop)


# Word vectors, from a file of the size of glove-twitter-200.


def vector_seconds(path, with_gensim):
    from gensim.models import KeyedVectors

    wanted = set(inputs.glove_words().sample(100_000, seed=0))
    if with_gensim:
        return seconds(lambda: KeyedVectors.load_word2vec_format(path, binary=".bin" in path.suffixes))
    return seconds(lambda: read_vectors(path, wanted))


def vectors(_, work):
    for name in ("glove.txt.gz", "word2vec.bin"):
        inputs.write_vectors(path := work / name)
        ours, theirs = (apart(vector_seconds, path, with_gensim) for with_gensim in (False, True))
        report(f"100,000 of 1.2 million word vectors, from {name}", ours, "gensim, all of them", theirs, "s")
        path.unlink()


SUITES = {
    suite.__name__: suite for suite in (predicting, baselines, starting, locating, cnn, fusion, vit, reading, vectors)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("city", help="a folder with posts.csv, which has a split column, and landmarks.csv")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=[name for name in SUITES if name != "locating"])
    parser.add_argument("--avx2", action="store_true", help="keep numba, torch and numpy from using AVX-512")
    given = parser.parse_args()
    os.environ.update(WITHOUT_AVX512 if given.avx2 else {})
    print(f"| work, on {CORES} cores | geocnn | peer | the peer's | ratio |\n|---|--:|---|--:|--:|")
    with TemporaryDirectory() as folder:
        for name in given.only:
            SUITES[name](given.city, Path(folder))
