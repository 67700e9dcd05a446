import asyncio
import json
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import httpx
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

from geocnn.cli import main
from geocnn.config import SHIPPED
from geocnn.data.demo import demo_city
from geocnn.io.writing import write_table
from geocnn.runs.folder import open_run, save_run
from geocnn.serving.service import create_app

pytest_plugins = ["tests.browsing"]
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data sets are not here")
HOSTILE = "</script><script>alert(1)</script>"
CONFIGS = sorted(path.stem for path in SHIPPED.glob("*.yaml"))
SMALL = [
    "--vectors",
    "corpus",
    "--dimensions",
    "24",
    "--filters",
    "24",
    "--hidden",
    "32",
    "--epochs",
    "10",
    "--batch-size",
    "32",
    "--no-refit",
]


@dataclass
class Result:
    code: int
    out: str
    err: str

    def refused(self, *words):
        """The command failed with one line that has these words."""
        last = self.err.strip().splitlines()[-1]
        assert self.code == 2 and last.startswith("geocnn: error: ") and "Traceback" not in self.err, self.err
        assert all(str(word) in last for word in words), last


@pytest.fixture
def geocnn(capfd):
    def run(*words):
        capfd.readouterr()
        code = main([str(word) for word in words])
        return Result(code, *capfd.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def city():
    return demo_city(2000, landmarks=24)


@pytest.fixture(scope="session")
def files(city, tmp_path_factory):
    folder = tmp_path_factory.mktemp("city")
    for name in ("posts", "landmarks"):
        write_table([getattr(city, name)], folder / f"{name}.csv")
    return folder


@pytest.fixture(scope="session")
def data_flags(files):
    return ["--posts", str(files / "posts.csv"), "--landmarks", str(files / "landmarks.csv"), *SMALL]


@pytest.fixture(scope="session")
def trained(data_flags, tmp_path_factory):
    """The run of a shipped config on the small city, trained when first asked for."""

    @cache
    def trained(config):
        out = tmp_path_factory.mktemp("runs") / config
        assert main(["train", "--config", config, *data_flags, "--out", str(out)]) == 0
        return out

    return trained


@pytest.fixture(scope="session")
def hostile(trained, city, tmp_path_factory):
    """The fusion run, with a landmark whose name would run as markup."""
    renamed = city.landmarks.with_columns(name=pl.when(id="L0").then(pl.lit(HOSTILE)).otherwise("name"))
    folder = tmp_path_factory.mktemp("hostile") / "run"
    save_run(replace(open_run(trained("fusion")), landmarks=renamed), folder, overwrite=False)
    return folder


def by_post(features, posts):
    """The values of a source's features, with a row a post. Each post must have as many pairs."""
    return {name: feature().reshape(posts, -1).squeeze() for name, feature in features.items()}


def figures(page):
    """The data that a page is drawn from."""
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text("utf-8"))[1])


def ask(tagger, route, body):
    """The service's answer, with no server between."""
    client = httpx.AsyncClient(transport=httpx.ASGITransport(create_app(tagger)), base_url="http://localhost")
    return asyncio.run(client.post(route, json=body)).json()
