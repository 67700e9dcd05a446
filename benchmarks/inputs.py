"""Inputs for the benchmarks."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl

from geocnn.config import load_config
from geocnn.data.demo import demo_city
from geocnn.io.writing import write_table

LIM = {"size": 296_590, "landmarks": 242, "words": 100_000}  # a tenth is away from every landmark, which leaves 266,931
CAO = {"size": 141_019, "landmarks": 19_084, "words": 100_000, "users": 250_000, "friends": 3_300_000, "tips": 400_000}
GLOVE = {"words": 1_193_514, "dimensions": 200}


def city_settings(folder):
    """The settings that read a folder of posts.csv, landmarks.csv and any tables of the network."""
    names = ("posts", "landmarks", "checkins", "tips", "friends", "mayors", "anchors")
    paths = [(name, Path(folder, name + suffix)) for name in names for suffix in (".csv.gz", ".csv")]
    return {name: str(path) for name, path in paths if path.exists()}


def generated(folder, sizes, network=False):
    """Write a synthetic city, and return its settings."""
    city = demo_city(**sizes)
    for name, table in {"posts": city.posts, "landmarks": city.landmarks, **(city.network if network else {})}.items():
        write_table([table], Path(folder, f"{name}.csv"))
    return city_settings(folder)


def trained(config, out, **settings):
    from geocnn.training.resumable import train_into

    train_into(Path(out), load_config(config, **settings), config, overwrite=True)
    return out


def distinct_posts(posts, count):
    """Real posts, each with the last word of another and a number of its own, so that no cache can help."""
    first, second = np.random.default_rng(0).integers(posts.height, size=(2, count))
    number = pl.Series(range(count)).cast(pl.String)
    word = posts["text"].str.extract(r"(\w+)\W*(?:https?\S+)?$").fill_null("").gather(second)
    return posts[first].select(
        "user_id", "created_at", "source", "user_location", id=number, text=pl.col("text") + " " + word + " " + number
    )


def glove_words():
    return "word" + pl.Series("word", range(GLOVE["words"])).cast(pl.String)


def write_vectors(path):
    """Random vectors in word2vec's layouts: binary, or gzipped text as gensim downloads GloVe."""
    random, binary = np.random.default_rng(0), path.suffix == ".bin"
    with path.open("wb") if binary else gzip.open(path, "wb", compresslevel=1) as file:
        file.write(b"%d %d\n" % tuple(GLOVE.values()))
        for words in glove_words().to_frame("word").iter_slices(10_000):
            vectors = random.standard_normal((len(words), GLOVE["dimensions"]), np.float32) / 2
            if binary:
                file.writelines(
                    b"%b %b\n" % (word.encode(), row.tobytes())
                    for word, row in zip(words["word"], vectors, strict=True)
                )
            else:
                table = words.hstack(pl.DataFrame(vectors))
                file.write(table.write_csv(separator=" ", include_header=False, float_precision=5).encode())


def tweet(post, whole):
    """A post as Twitter v1.1 sent it: `whole`, about 2.7 kB, or trimmed to the fields that matter."""
    point = post["lat"] and {"type": "Point", "coordinates": [post["lon"], post["lat"]]}
    number = int(post["id"][1:]) + 10**18
    user = {
        "id": int(post["user_id"][4:]),
        "id_str": post["user_id"][4:],
        "screen_name": post["user_id"],
        "location": post["user_location"],
    }
    record = {
        "created_at": f"{post['created_at']:%a %b %d %H:%M:%S +0000 %Y}",
        "id": number,
        "id_str": str(number),
        "text": post["text"],
        "source": f'<a href="https://example.org" rel="nofollow">{post["source"]}</a>',
        "truncated": False,
        "user": user,
        "geo": point and {"type": "Point", "coordinates": point["coordinates"][::-1]},
        "coordinates": point,
        "entities": {"hashtags": [], "urls": [], "user_mentions": []},
    }
    if whole:
        user |= {
            f"profile_setting_{n}": (f"https://example.org/images/{number}/{n}.jpg", "C0DEED", n, True)[n % 4]
            for n in range(34)
        }
        box = {"type": "Polygon", "coordinates": [[[172.5, -41.5], [172.5, -40.5], [173.5, -40.5], [173.5, -41.5]]]}
        record["place"] = {
            "id": "0123456789abcdef",
            "place_type": "city",
            "full_name": "Demo City",
            "bounding_box": box,
        }
        record |= {f"in_reply_or_count_{n}": (None, n, False)[n % 3] for n in range(16)}
    return json.dumps(record, separators=(",", ":"))
