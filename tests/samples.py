"""The same invented posts as each platform and tool saves them."""

import csv
import io
import json
from datetime import UTC, datetime
from html import escape

POSTS = [
    {
        "id": "1500000000000000003",
        "user_id": "71",
        "created_at": datetime(2022, 3, 14, 6, 5, 9, tzinfo=UTC),
        "text": 'Fish & chips, <3 "so" good\n海 🐟' + " and more" * 20,
        "source": "Photo App",
        "user_location": "Nelson; NZ",
        "has_media": True,
        "is_repost": False,
        "lat": -41.27,
        "lon": 173.28,
    },
    {
        "id": "1500000000000000005",
        "user_id": "72",
        "created_at": datetime(2022, 4, 2, 23, 0, 1, tzinfo=UTC),
        "text": "NA",
        "source": None,
        "user_location": "NA",
        "has_media": False,
        "is_repost": False,
        "lat": None,
        "lon": None,
    },
    {
        "id": "1500000000000000007",
        "user_id": "71",
        "created_at": datetime(2022, 4, 3, 12, 30, tzinfo=UTC),
        "text": "passed on",
        "source": "Web",
        "user_location": "Nelson; NZ",
        "has_media": False,
        "is_repost": True,
        "lat": None,
        "lon": None,
    },
]
BOX = {"type": "Polygon", "coordinates": [[[173.0, -41.5], [173.0, -41.0], [173.5, -41.0], [173.5, -41.5]]]}


def _iso(post):
    return post["created_at"].strftime("%Y-%m-%dT%H:%M:%S.000Z")


def _some(**fields):
    return {name: value for name, value in fields.items() if value}


def v1(post):
    text = escape(post["text"], quote=False)
    return {
        "id": int(float(post["id"])),
        "id_str": post["id"],
        "created_at": post["created_at"].strftime("%a %b %d %H:%M:%S +0000 %Y"),
        "text": text[:140],
        "truncated": len(text) > 140,
        "source": post["source"] and f'<a href="https://example.org" rel="nofollow">{post["source"]}</a>',
        "user": {"id": int(post["user_id"]), "id_str": post["user_id"], "location": post["user_location"]},
        "geo": post["lat"] and {"type": "Point", "coordinates": [post["lat"], post["lon"]]},
        "coordinates": post["lat"] and {"type": "Point", "coordinates": [post["lon"], post["lat"]]},
        "place": {"bounding_box": BOX},
        **_some(
            extended_tweet=len(text) > 140 and {"full_text": text},
            extended_entities=post["has_media"] and {"media": [{"type": "photo"}]},
            retweeted_status=post["is_repost"] and {"id_str": "1", "text": "other"},
        ),
    }


def v2(post):
    text = escape(post["text"], quote=False)
    return {
        "id": post["id"],
        "author_id": post["user_id"],
        "created_at": _iso(post),
        "text": text[:140],
        "geo": {
            "place_id": "f0",
            **_some(coordinates=post["lat"] and {"type": "Point", "coordinates": [post["lon"], post["lat"]]}),
        },
        **_some(
            source=post["source"],
            note_tweet=len(text) > 140 and {"text": text},
            attachments=post["has_media"] and {"media_keys": ["3_9"]},
            referenced_tweets=[{"type": "retweeted" if post["is_repost"] else "quoted", "id": "1"}],
        ),
    }


def v2_user(post):
    return {"id": post["user_id"], "username": "someone", "location": post["user_location"]}


def snscrape(post):
    return {
        "id": int(post["id"]),
        "date": post["created_at"].isoformat(),
        "rawContent": escape(post["text"], quote=False),
        "user": v2_user(post),
        "sourceLabel": post["source"],
        "media": [{"fullUrl": "https://example.org/1.jpg"}] if post["has_media"] else None,
        "retweetedTweet": {"id": 1} if post["is_repost"] else None,
        "coordinates": post["lat"] and {"longitude": post["lon"], "latitude": post["lat"]},
    }


def mastodon(post):
    content = "<p>{}</p>".format(escape(post["text"]).replace("\n", "<br>").replace("good", "<span>good</span>"))
    return {
        "id": post["id"],
        "created_at": _iso(post),
        "content": "" if post["is_repost"] else content,
        "reblog": {"id": "1", "content": content} if post["is_repost"] else None,
        "account": {"id": post["user_id"], "acct": "someone"},
        "application": post["source"] and {"name": post["source"]},
        "media_attachments": [{"type": "image"}] * post["has_media"],
    }


def _bluesky_record(post):
    kind = "images" if post["has_media"] else "external"
    return {"text": post["text"], "createdAt": _iso(post), "embed": {"$type": f"app.bsky.embed.{kind}"}}


def jetstream(post):
    commit = {
        "operation": "create",
        "collection": "app.bsky.feed.post",
        "rkey": post["id"],
        "record": _bluesky_record(post),
    }
    return {"did": post["user_id"], "time_us": 1, "kind": "commit", "commit": commit}


def bluesky_feed_item(post):
    view = {"uri": post["id"], "author": {"did": post["user_id"]}, "record": _bluesky_record(post)}
    return {
        "post": view,
        **_some(reason=post["is_repost"] and {"$type": "app.bsky.feed.defs#reasonRepost", "by": {"did": "9"}}),
    }


def flat(post):
    return post | {"created_at": _iso(post)}


def twarc(post):
    return {
        "id": post["id"],
        "referenced_tweets.retweeted.id": "1" * post["is_repost"],
        "author_id": post["user_id"],
        "created_at": _iso(post),
        "text": escape(post["text"], quote=False).replace("\n", "\\n"),
        "source": post["source"],
        "author.created_at": "2009-01-01T00:00:00.000Z",
        "author.location": post["user_location"],
        "geo.coordinates.coordinates": post["lat"] and [post["lon"], post["lat"]],
        "geo.geo.bbox": [173.0, -41.5, 173.5, -41.0],
    }


def twint(post):
    local = datetime.fromtimestamp(post["created_at"].timestamp() + 13 * 3600, UTC)
    return {
        "id": post["id"],
        "created_at": f"{local:%F %T} NZDT",
        "date": f"{local:%F}",
        "time": f"{local:%T}",
        "timezone": "+1300",
        "user_id": post["user_id"],
        "username": "someone",
        "place": post["lat"] and {"type": "Point", "coordinates": [post["lat"], post["lon"]]},
        "tweet": post["text"],
        "photos": ["https://example.org/1.jpg"] * post["has_media"],
        "retweet": post["is_repost"],
        "geo": "-41.2,173.2,5km",  # the search, not the post
    }


def rtweet(post):
    return {
        "user_id": "x" + post["user_id"],
        "status_id": "x" + post["id"],
        "created_at": f"{post['created_at']:%F %T}",
        "screen_name": "someone",
        "text": post["text"],
        "source": post["source"] or "NA",
        "is_retweet": str(post["is_repost"]).upper(),
        "coords_coords": f"{post['lon'] or 'NA'} {post['lat'] or 'NA'}",
        "location": post["user_location"],
        "lat": post["lat"] or -41.25,  # the middle of the box
        "lng": post["lon"] or 173.25,
    }


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def delimited(records, **dialect):
    records, file = list(records), io.StringIO()
    writer = csv.DictWriter(file, list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def _v2_page(posts):
    return {
        "data": list(map(v2, posts)),
        "includes": {"users": list(map(v2_user, reversed(posts)))},
        "meta": {},
    }


def _couchdb(posts):
    rows = [
        {"id": "_design/a", "doc": {"_id": "_design/a"}},
        *({"id": post["id"], "doc": v1(post)} for post in posts),
    ]
    return '{"total_rows":4,"offset":0,"rows":[\r\n' + ",\r\n".join(map(json.dumps, rows)) + "\r\n]}\n"


NO_PLACE = ("user_location", "lat", "lon")
# For each format: how to save posts, and the columns that it does not have.
FORMATS = {
    "v1 stream": (
        lambda posts: '{"limit":{"track":9}}\r\n\r\n' + lines(map(v1, posts)) + '{"delete":{"status":{}}}\n',
        (),
    ),
    "v1 geo alone": (lambda posts: lines(v1(post) | {"coordinates": None} for post in posts), ()),
    "v1 array": (lambda posts: json.dumps(list(map(v1, posts))), ()),
    "v1 indented": (lambda posts: "\n".join(json.dumps(v1(post), indent=2) for post in posts), ()),
    "v1 search": (lambda posts: json.dumps({"statuses": list(map(v1, posts))}), ()),
    "couchdb": (_couchdb, ()),
    "archive": (
        lambda posts: (
            "window.YTD.tweets.part0 = "
            + json.dumps([{"tweet": v1(post) | {"user": None}} for post in posts], indent=1)
        ),
        ("user_id", "user_location"),
    ),
    "v2 pages": (
        lambda posts: lines([_v2_page(posts[:1]), {"meta": {"result_count": 0}}, _v2_page(posts[1:])]),
        (),
    ),
    "v2 stream": (
        lambda posts: lines({"data": v2(post), "includes": {"users": [v2_user(post)]}} for post in posts),
        (),
    ),
    "v2 flat": (lambda posts: lines(v2(post) | {"author": v2_user(post)} for post in posts), ()),
    "snscrape": (lambda posts: lines(map(snscrape, posts)), ()),
    "mastodon": (lambda posts: lines(map(mastodon, posts)), NO_PLACE),
    "jetstream": (
        lambda posts: lines([{"time_us": 1, "kind": "account"}, *map(jetstream, posts)]),
        (*NO_PLACE, "id", "source", "is_repost"),
    ),
    "bluesky feed": (
        lambda posts: json.dumps({"feed": list(map(bluesky_feed_item, posts))}, indent=1),
        (*NO_PLACE, "source"),
    ),
    "mixed": (lambda posts: lines((v1, snscrape, flat)[row % 3](post) for row, post in enumerate(posts)), ()),
    "flat json": (lambda posts: lines(map(flat, posts)), ()),
    "csv": (lambda posts: delimited(map(flat, posts)), ()),
    "tsv": (lambda posts: delimited(map(flat, posts), delimiter="\t"), ()),
    "spreadsheet": (
        lambda posts: (
            "\ufeffMy export;;\r\n\r\n"
            + delimited(
                (
                    {
                        name.upper().replace("_", " "): str(value).replace(".", ",")
                        if isinstance(value, float)
                        else value
                        for name, value in flat(post).items()
                    }
                    for post in posts
                ),
                delimiter=";",
            )
            + ";;;;;;;;;\r\n"
        ),
        (),
    ),
    "twarc": (lambda posts: delimited(map(twarc, posts)), ("has_media",)),
    "twint": (lambda posts: delimited(map(twint, posts)), ("source", "user_location")),
    "rtweet": (lambda posts: delimited(map(rtweet, posts)), ("has_media",)),
}
