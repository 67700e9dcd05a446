"""A post that names a place gets that place, with or without train posts."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocnn import Geotagger, InputError
from geocnn.data.gazetteer import Gazetteer
from geocnn.io.landmarks import read_landmarks
from geocnn.text.phrases import CONNECTORS, PhraseIndex, Words

PLACES = [
    ("Temple Expiatori de la Sagrada Família - Basílica", "Church", None),
    ("Melbourne Cricket Ground", "Stadium", "The G|Yarra Oval"),
    ("Museu d'Art Contemporani de Barcelona", "Museum", None),
    ("Kensington Railway Station", "Station", None),
    ("South Kensington Railway Station", "Station", None),
    ("Melbourne Zoo", "Park", None),
    ("Sea Life", "Aquarium", None),
    ("Park Güell", "Park", None),
    ("Третьяковская галерея", "Museum", None),
    ("故宫博物院", "Museum", None),
    ("St Mary's Church", "Church", None),
]
LIST = pl.DataFrame(PLACES, ["name", "category", "aliases"], orient="row").with_columns(
    lat=-41.2 + pl.int_range(pl.len()) / 100, lon=173.0
)
MENTIONS = {
    "We queued for the Sagrada Familia": 0,
    "Саграда Фамилия!": 0,
    "big crowd at the MCG": 1,
    "go team #mcg": 1,
    "Yarra Oval is packed": 1,
    "MACBA, at last": 2,
    "waiting at Kensington Railway Station": 3,
    "waiting at South Kensington Railway Station": 4,
    "the zoo": 5,
    "a day at the aquarium": 6,
    "#ParkGuell": 7,
    "Finally made it to Park Guel!": 7,
    "melborne cricket ground": 1,
    "Tretyakovskaya galereya": 8,
    "今天在故宫博物院": 9,
    "st marys church": 10,
}


@pytest.fixture(scope="module", params=[0, 3, 50, 1000], ids="{} posts".format)
def tagger(request, city):
    """No post is at any of PLACES."""
    landmarks = pl.concat([LIST.with_row_index("id").cast({"id": pl.String}), city.landmarks], how="diagonal")
    return Geotagger.fit(city.posts.head(request.param) if request.param else None, landmarks, refit=False)


def test_names_are_found_as_people_write_them(tagger):
    found = tagger.predict(list(MENTIONS))
    assert dict(zip(MENTIONS, found["landmark_id"], strict=True)) == {text: str(at) for text, at in MENTIONS.items()}


@pytest.mark.parametrize("phrasing", ["Finally made it to {}!", "{}", "{} ist heute wunderschön", "lunch @ {}"])
def test_every_listed_name_gets_its_place(phrasing, tagger):
    names = tagger.landmarks["name"].to_list()
    found = tagger.predict([phrasing.format(name) for name in names])
    assert found["name"].tolist() == names and found["probability"].median() > 0.7


def test_a_list_alone_makes_a_run_that_says_what_it_is(geocnn, files, write, tmp_path):
    run, posts = tmp_path / "run", write("posts.csv", "text\nso tired and going to bed\nBean Barn again\n")
    assert "not calibrated" in geocnn("train", "--landmarks", files / "landmarks.csv", "--out", run).err
    result = geocnn("predict", run, posts)
    tired, chain = pl.read_csv(result.out.encode()).to_dicts()
    assert "not calibrated" in result.err and "synthetic" not in result.err
    assert tired["p_elsewhere"] > 0.9 and chain["name"] == "Bean Barn" and 0.3 < chain["probability"] < 0.6
    geocnn("predict", run, posts, "--context", "all").refused("train it with")
    geocnn("update", run, "--posts", files / "posts.csv", "--out", tmp_path / "b").refused("train again")
    assert geocnn("predict", run, posts, "--precision", ".9").out.count(",1,,,,,") == 2
    geocnn("evaluate", run).refused("--posts")
    assert json.loads(geocnn("evaluate", run, "--posts", files / "posts.csv", "--json").out)[0]["accuracy@1"] > 0.12
    geocnn("train", "--config", "vit", "--landmarks", files / "landmarks.csv").refused("needs --posts")
    with pytest.raises(InputError, match="names"):
        Geotagger.fit(None, LIST.select("lat", "lon"))


def test_posts_move_the_belief_in_a_name_and_teach_new_ones(city):
    texts = ["sea life is hard", "fun @ The Old Tin Shed"] * 15
    more = pl.DataFrame({"text": texts, "landmark_id": ["L0", "L23"] * 15, "user_id": [f"u{n}" for n in range(30)]})
    landmarks = pl.concat([city.landmarks, LIST.with_columns(id=pl.col("name"))], how="diagonal")
    tagger = Geotagger.fit(pl.concat([city.posts.head(500), more], how="diagonal"), landmarks, refit=False)
    assert tagger.predict(["Sea Life", "back in the old tin shed"])["landmark_id"].tolist() == ["L0", "L23"]


def test_a_run_that_learned_nothing_says_so(geocnn, files, write, tmp_path):
    posts = write("posts.csv", "text,landmark_id\n" + "a,L0\na,L0\na,L0\na,L1\n" * 30)
    flags = ["--config", "mnb_1gram", "--landmarks", files / "landmarks.csv", "--overwrite", "--out", tmp_path / "run"]
    assert "no better than" in geocnn("train", "--posts", posts, *flags).out
    assert "no better than" not in geocnn("train", "--posts", files / "posts.csv", *flags).out


def test_other_names_are_read_from_their_usual_columns(write):
    tags = {
        "name": "Zoo",
        "alt_name": "Menagerie; Beasts",
        "short_name": "Z",
        "name:fr": "Jardin",
        "name:etymology": "x",
    }
    feature = {"properties": tags, "geometry": {"type": "Point", "coordinates": [1, 1]}}
    for content in (json.dumps({"features": [feature]}), "lat,lon,Aliases\n1,1,Menagerie|Beasts | Jardin|Z\n"):
        assert read_landmarks(write("list", content))["aliases"].to_list() == ["Menagerie|Beasts|Jardin|Z"]


def test_a_venue_tag_beats_the_nearest_landmark(geocnn, write):
    places = write("list.csv", "id,name,lat,lon\nhouse,Casa Trias,1,1\npark,Park Güell,1.002,1\nfar,Old Hall,1.004,1\n")
    tags = ["@ Park Guell", "I'm at Park Güell in Barcelona", "@ Old Hall", "@ Bar Sol, Park Güell", "Park Güell"]
    posts = write("posts.tsv", "text\tlat\tlon\n" + "".join(f"{tag}\t1\t1\n" for tag in tags))
    for flags, expected in (([], ["park"] * 2 + ["house"] * 3), (["--no-label-by-tag"], ["house"] * 5)):
        labelled = pl.read_csv(geocnn("label", posts, "--landmarks", places, *flags).out.encode())
        assert labelled["landmark_id"].to_list() == expected


words = st.lists(st.sampled_from(["ab", "cd", "xyz", "q", "the"]), max_size=6)


@given(st.lists(words, min_size=1, max_size=5), st.lists(words, min_size=1, max_size=3))
def test_the_matcher_finds_the_longest_phrases_that_a_plain_search_does(names, texts):
    names, texts = (
        [[word for word in row if word not in CONNECTORS.split()] for row in rows] for rows in (names, texts)
    )
    names = sorted(set(map(tuple, filter(None, names))))
    listed = Words.of(pl.Series([" ".join(name) for name in names], dtype=pl.String))
    index = PhraseIndex.of(listed.joined(), listed.spans(9)["key"].to_numpy())
    found = index.find(Words.of(pl.Series([" the ".join(text).upper() for text in texts]))).phrases
    for row, text in enumerate(texts):
        spans = [(a, b) for a in range(len(text)) for b in range(a + 1, len(text) + 1) if tuple(text[a:b]) in names]
        longest = [(a, b) for a, b in spans if not any(c <= a and b <= d and (a, b) != (c, d) for c, d in spans)]
        assert found[row : row + 1].values.tolist() == [
            *dict.fromkeys(names.index(tuple(text[a:b])) for a, b in longest)
        ]


@given(st.lists(st.text("ab ", min_size=4, max_size=12), min_size=2, max_size=30))
def test_a_misspelling_is_read_alike_whatever_else_is_in_the_batch(texts):
    names = Words.of(pl.Series(["abab", "bbbba aabb", "aaaaab"]))
    index = PhraseIndex.of(names.joined(), names.spans(2)["key"].to_numpy(), names)
    together, *alone = (index.find(Words.of(pl.Series(each))) for each in (texts, *([text] for text in texts)))
    assert together.phrases.values.tolist() == [phrase for found in alone for phrase in found.phrases.values]
    assert together.typos.tolist() == [typos for found in alone for typos in found.typos]


@given(st.lists(st.none() | st.text(), min_size=1, max_size=4))
def test_any_text_can_be_a_name_and_a_post(texts):
    column = pl.Series(texts, dtype=pl.String)
    gazetteer = Gazetteer.of(pl.DataFrame({"name": column, "aliases": column.reverse(), "category": column}))
    matches = gazetteer.index.find(Words.of(column))
    assert (gazetteer.meanings[matches.phrases.values].totals() <= 1).all()
