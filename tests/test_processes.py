"""Signals, locks, threads, full disks and other people's schedulers."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from distributed import LocalCluster

from geocnn import Geotagger
from geocnn.config import PredictOptions
from geocnn.io.posts import PostReader

GEOCNN = [sys.executable, "-m", "geocnn"]


def python(script, **env):
    env = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | env
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=200, env=env)


def wait_for(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


@pytest.mark.parametrize(
    "launcher", [GEOCNN, [sys.executable, "-c", "import sys, geocnn.cli as c; c.main(sys.argv[1:])"]]
)
def test_a_training_keeps_its_folder_to_itself_and_fails_when_terminated(launcher, data_flags, geocnn, tmp_path):
    flags = [
        "train",
        "--config",
        "mlp_bow",
        *data_flags,
        "--epochs",
        "9999",
        "--patience",
        "9999",
        "--out",
        tmp_path / "a",
    ]
    with subprocess.Popen([*launcher, *flags], stderr=subprocess.DEVNULL) as first:
        try:
            wait_for((checkpoint := tmp_path / "a.partial/fold-1/latest.ckpt").exists)
            geocnn(*flags).refused("another process")
            assert first.poll() is None and checkpoint.exists()
        finally:
            first.terminate()
    assert first.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["a.partial"]


@pytest.mark.parametrize("env", [{"SLURM_PROCID": "1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "1"}, {"RANK": "3"}])
def test_one_device_saves_its_run_whatever_its_rank(env, data_flags, tmp_path):
    command = [*GEOCNN, "train", "--config", "mlp_bow", *data_flags, "--epochs", "1", "--out", tmp_path / "run"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | env)
    assert (tmp_path / "run/metrics.csv").read_text().count("\n") == 2


def test_several_devices_cannot_share_a_pipe(geocnn, files, tmp_path):
    result = geocnn(
        "train", "--devices", 2, "--posts", "-", "--landmarks", files / "landmarks.csv", "--out", tmp_path / "a"
    )
    result.refused("--devices", "not a pipe")


def test_a_full_disk_is_one_line(data_flags, trained, tmp_path):
    trained("mlp_bow")  # so that nothing is left to compile and cache
    words = ["train", "--config", "mlp_bow", *data_flags, "--out", str(tmp_path / "run")]
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    result = python(f"{limit}; import sys, geocnn.cli; sys.exit(geocnn.cli.main({words}))")
    assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
    assert ".ckpt: cannot be written" in result.stderr.splitlines()[-1]


def test_a_result_keeps_the_mode_and_the_link_of_the_file_it_replaces(geocnn, trained, files, write, tmp_path):
    (private := write("private.csv", "old")).chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(private)
    geocnn("predict", trained("mnb_1gram"), files / "posts.csv", "--out", link)
    assert link.is_symlink() and private.read_text().startswith("id,rank") and private.stat().st_mode & 0o777 == 0o600


def test_a_terminated_prediction_leaves_no_draft(trained, tmp_path):
    command = [*GEOCNN, "predict", trained("mnb_1gram"), "-", "--out", tmp_path / "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        print('{"text": "a"}', file=process.stdin, flush=True)
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_kernels_run_where_no_cache_can_be_written():
    script = """
import tempfile
def refuse(*_, **__): raise PermissionError
tempfile.TemporaryFile = refuse  # as numba tries each folder
import polars as pl
from geocnn.kernels.hashing import keys_of
print(len(set(keys_of(pl.Series(["a", "b", "a"])))))
"""
    assert python(script).stdout == "2\n"


@pytest.mark.parametrize(("first", "spins"), [("geocnn", False), ("torch", True)])
def test_training_has_no_threads_that_spin(first, spins):
    script = f"""
import {first}, os, torch
from geocnn.training.processes import fair_threads
before = torch.get_num_threads()
with fair_threads():
    print(torch.get_num_threads() == 1 if {spins} else os.environ["OMP_WAIT_POLICY"] == "PASSIVE")
print(torch.get_num_threads() == before)
"""
    assert python(script).stdout.split() == ["True", "True"]


def test_a_forked_worker_is_told_what_to_do(trained):
    script = f"""
import multiprocessing, geocnn
tagger = geocnn.Geotagger.load({str(trained("fusion"))!r})
tagger.predict(["a"] * 100)
def own(text): return geocnn.Geotagger.load({str(trained("fusion"))!r}).predict(text)
with multiprocessing.get_context("fork").Pool(1) as pool:
    for work in (tagger.predict, own):
        try:
            pool.map_async(work, ["a"]).get(30)
        except RuntimeError as error:
            print(error)
"""
    assert python(script).stdout.count('get_context("spawn")') == 2


def test_streams_leave_the_threads_as_they_found_them(trained, city, monkeypatch):
    tagger, before = Geotagger.load(trained("mlp_bow")), (torch.get_num_threads(), set(threading.enumerate()))
    monkeypatch.setattr(tagger.predictor.model, "chunk_size", 10)
    first, second, abandoned = (
        tagger.stream(reader, reader.values(city.posts), PredictOptions())
        for reader in (PostReader() for _ in range(3))
    )
    for stream in [first, second, abandoned] * 3:
        next(stream)
    assert len(list(first)) == len(list(second)) == 197
    del stream, abandoned
    gc.collect()
    wait_for(lambda: set(threading.enumerate()) <= before[1])
    assert torch.get_num_threads() == before[0]


def test_a_cluster_without_a_worker_says_so(geocnn, trained, files, monkeypatch):
    monkeypatch.setattr("geocnn.serving.cluster.PATIENCE_S", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        result = geocnn("predict", trained("mnb_1gram"), files / "posts.csv", "--scheduler", cluster.scheduler_address)
    result.refused("no worker", "dask worker")
    assert "waiting" in result.err
