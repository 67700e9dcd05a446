"""The README works as written, and so do runs that earlier releases saved."""

import re
import shlex
import shutil

import pandas as pd
import pytest

from geocnn import Geotagger
from geocnn.cli.arguments import parse
from geocnn.data.writing import write_table
from tests.conftest import ROOT


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)


def test_the_readmes_commands(city, files, geocnn, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "mine"))
    write_table([city.posts.head(20).drop("lat", "lon")], "new.jsonl")
    for program, *words in (shlex.split(line, comments=True) for line in "".join(blocks("sh")).splitlines()):
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif words[0] == "serve":  # it never returns; test_pages.py runs it
            assert parse(words) == ("serve", {"run": "runs/city"})
        else:
            assert geocnn(*words).code == 0
    assert pd.read_csv("places.csv")["id"].nunique() == 20
    exec(*blocks("python"), {})


def test_links_in_the_manual_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.is_file(), (page, path)
            assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text("utf-8").lower(), (
                page,
                heading,
            )


@pytest.mark.parametrize("archive", sorted(ROOT.glob("tests/runs/*.tar.xz")), ids=lambda path: path.name)
def test_runs_of_every_format_still_give_their_answers(archive, geocnn, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    posts, runs = pd.read_json(tmp_path / "posts.jsonl", lines=True), sorted(tmp_path.glob("*/"))
    assert len(runs) == 6 and geocnn("evaluate", *runs, "--report", tmp_path / "report.html").code == 0
    for run in runs:
        expected = pd.read_csv(run.with_suffix(".csv"))
        pd.testing.assert_frame_equal(Geotagger.load(run).predict(posts), expected, atol=1e-4, check_dtype=False)
