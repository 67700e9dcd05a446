"""The report, the service, and their pages in a browser."""

import json
import re
import shutil
import subprocess
import sys

import httpx
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from geocnn import Geotagger
from geocnn.cli import main
from geocnn.io.writing import write_table
from tests.samples import POSTS, v1

HOSTILE = "</script><script>alert(1)</script>"


@pytest.fixture(scope="module")
def run(city, data_flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    write_table(
        [city.landmarks.with_columns(name=pl.when(id="L0").then(pl.lit(HOSTILE)).otherwise("name"))],
        folder / "landmarks.csv",
    )
    assert main(["train", *data_flags, "--landmarks", str(folder / "landmarks.csv"), "--out", str(folder / "run")]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def service(run):
    command = [sys.executable, "-m", "geocnn", "serve", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
        assert server.stdout.read() == ""  # no request is logged


@pytest.fixture
def browse():
    """Opens a page, and fails on any script error, alert, or request to another address."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def browse(url):
            page = browser.new_page(viewport={"width": 390, "height": 800})
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("dialog", lambda dialog: (faults.append("alert"), dialog.dismiss()))
            page.route(
                lambda asked: not asked.startswith(url), lambda route: (faults.append(route.request.url), route.abort())
            )
            page.goto(url)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
            return page

        yield browse
    assert not faults


def figures(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def test_the_report_adds_up_and_names_nobody(run, trained, city, geocnn, tmp_path):
    geocnn("evaluate", run, trained("mnb_1gram"), "--report", tmp_path / "report.html")
    page, (found, _) = (tmp_path / "report.html").read_text("utf-8"), figures(tmp_path / "report.html")["runs"]
    posts, accuracy = found["summary"]["posts"], found["summary"]["accuracy@1"]
    low, high = found["intervals"]["accuracy@1"]
    assert (low, high) == pytest.approx(
        [accuracy + side * 1.96 * (accuracy * (1 - accuracy) / posts) ** 0.5 for side in (-1, 1)], abs=0.01
    )
    assert sum(place["right"] for place in found["places"]) == round(accuracy * posts)
    assert [trait["yes"]["posts"] + trait["no"]["posts"] for trait in found["traits"]] == [posts] * 3
    words = [word for place in found["places"] for word in place["words"]]
    assert words and not any(word.startswith("@") for word in words)
    assert not any(
        secret in page for secret in [*city.posts["user_id"], *(text for text in city.posts["text"] if len(text) > 10)]
    )


def test_tables_come_as_markdown_and_csv(run, geocnn):
    accuracy = json.loads(geocnn("evaluate", run, "--json").out)[0]["accuracy@1"]
    assert pl.read_csv(geocnn("evaluate", run, "--csv").out.encode())["accuracy@1"].to_list() == [accuracy]
    assert f"| {accuracy:.3f} |" in geocnn("evaluate", run, "--markdown").out


def test_the_report_in_a_browser(run, trained, geocnn, browse, tmp_path):
    geocnn("evaluate", run, trained("vit"), "--report", tmp_path / "report.html")
    page = browse((tmp_path / "report.html").as_uri())
    expect(page.locator(".map circle").first).to_be_visible()
    expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(1)
    page.get_by_role("button", name="Test posts").click()
    counts = list(map(int, page.locator("section:last-child td:nth-child(3)").all_inner_texts()))
    assert len(counts) == 24 and counts == sorted(counts, reverse=True)
    page.get_by_label("Run").select_option(index=1)
    expect(page.get_by_role("cell", name=HOSTILE)).to_have_count(0)


def test_the_map_of_predictions(run, files, city, geocnn, browse, tmp_path):
    result = geocnn("predict", run, files / "posts.csv", "--report", tmp_path / "map.html")
    assert result.out == geocnn("predict", run, files / "posts.csv").out
    expected = Geotagger.load(run).predict(city.posts, top=20).groupby("landmark_id")["probability"].sum()
    places = figures(tmp_path / "map.html")["places"]
    assert {place["id"]: sum(place["hours"]) for place in places} == pytest.approx(expected.to_dict(), abs=0.05)
    page = browse((tmp_path / "map.html").as_uri())
    page.get_by_role("slider").fill("8")
    expect(page.get_by_text("08:00 to 09:00")).to_be_visible()


def test_the_service_answers_as_the_command_does(run, service, geocnn, write, tmp_path):
    posts = list(map(v1, POSTS))
    flags = ["--top", 2, "--explain", "--category", "cafe", "--keep", "user.id_str", "--out", tmp_path / "out.jsonl"]
    geocnn("predict", run, write("posts.json", json.dumps(posts)), *flags)
    expected = [pytest.approx(json.loads(line), abs=1e-5) for line in (tmp_path / "out.jsonl").open()]
    options = {"top": 2, "explain": True, "category": "cafe", "keep": ["user.id_str"]}
    assert service.post("/predict", params=options, json=posts).json() == expected
    assert service.post("/predict", json={"posts": posts, **options}).json() == expected
    assert service.post("/predict", params=options, json=posts[0]).json() == expected[:2]
    assert service.post("/predict", json=[]).json() == []
    assert service.get("/health").json()["status"] == "ok"
    assert "precision" in service.get("/openapi.json").text


@pytest.mark.parametrize(
    ("query", "body", "status", "cause"),
    [
        ("", b"{oops", 400, "not valid JSON"),
        ("", b"\xff", 400, "not valid JSON"),
        ("", b"[" * 5000, 400, "nested"),
        ("", b"null", 422, "not NoneType"),
        ("", b'{"words": "a"}', 422, "no text column"),
        ("", b'[{"text": "a", "created_at": "soon"}]', 422, "row 0: created_at"),
        ("top=0", b'"a"', 422, "top"),
        ("topp=1", b'"a"', 422, "did you mean 'top'"),
        ("chain=nowhere", b'"a"', 422, "nowhere"),
        pytest.param("", json.dumps(["a"] * 10_001).encode(), 413, "10,000 posts", id="batch"),
        pytest.param("", b" " * (33 << 20), 413, "32 MB", id="body"),
    ],
)
def test_a_bad_request_is_told_why(service, query, body, status, cause):
    response = service.post(f"/predict?{query}", content=body)
    assert response.status_code == status and cause in response.json()["detail"]


def test_on_loopback_it_answers_only_to_its_own_name(service):
    assert service.get("/health", headers={"Host": "rebound.example"}).status_code == 400


def test_the_services_page(service, run, city, browse):
    text = city.posts["text"].filter(Geotagger.load(run).predict(city.posts["text"])["name"].to_numpy() == HOSTILE)[0]
    page = browse(str(service.base_url))
    page.get_by_label("Text").fill(text)
    page.get_by_role("button", name="Locate").click()
    expect(page.locator("tbody td").first).to_have_text(HOSTILE)
    expect(page.locator(".map circle")).to_have_count(5)
    expect(page.locator(".chip").first).to_be_visible()
    page.get_by_label("Time").fill("2024-01-05T22:30")
    with page.expect_response("**/predict*") as answered:
        page.get_by_role("button", name="Locate").click()
    assert answered.value.ok
