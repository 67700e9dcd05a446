"""Each platform's JSON, as a mapping onto the canonical columns.

A column name here is a path into a record: `user.id`, or `coordinates.0` for an item of a list.
"""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
from polars import coalesce as first_of
from polars import col as at

Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Platform:
    """One platform's layout."""

    marks: tuple[str, ...]  # a record that has any of these paths is this platform's
    columns: Mapping[str, pl.Expr]


def has(*paths: str) -> pl.Expr:
    """Whether a record has a value at any of the paths."""
    return first_of(paths).is_not_null()


def escaped(text: pl.Expr) -> pl.Expr:
    """Plain text spelled as Twitter spells it, which is what the rest of reading expects."""
    return text.str.replace_all("&", "&amp;", literal=True)


def _unescape(texts: pl.Series) -> pl.Series:
    return pl.Series([text and html.unescape(text) for text in texts], dtype=pl.String)


def from_html(markup: pl.Expr) -> pl.Expr:
    """A post's markup as plain text."""
    lines = markup.str.replace_all(r"</p>\s*<p>", "\n\n").str.replace_all(r"<br\s*/?>", "\n")
    return escaped(lines.str.replace_all("<[^>]*>", "").map_batches(_unescape, pl.String, is_elementwise=True))


def _bluesky(record: str) -> dict[str, pl.Expr]:
    embed = first_of(f"{record}.embed.media.$type", f"{record}.embed.$type")
    return {
        "created_at": at(f"{record}.createdAt"),
        "text": escaped(at(f"{record}.text")),
        "has_media": embed.str.contains("images|video|gallery").fill_null(False),
    }


JETSTREAM = Platform(
    marks=("commit.record.text",),
    columns={
        "id": pl.format("at://{}/{}/{}", "did", "commit.collection", "commit.rkey"),
        "user_id": at("did"),
        **_bluesky("commit.record"),
    },
)
BLUESKY = Platform(
    marks=("record.text",),
    columns={
        "id": at("uri"),
        "user_id": at("author.did"),
        "is_repost": has("reason.by.did"),
        **_bluesky("record"),
    },
)
MASTODON = Platform(
    marks=("account.id", "account.acct"),
    columns={
        "id": at("id"),
        "user_id": first_of("account.id", "account.acct"),
        "created_at": at("created_at"),
        "text": from_html(first_of("reblog.content", "content")),
        "source": at("application.name"),
        "has_media": has("media_attachments.0.type"),
        "is_repost": has("reblog.id", "reblog.content"),
    },
)
SNSCRAPE = Platform(
    marks=("user.username",),
    columns={
        "id": at("id"),
        "user_id": first_of("user.id", "user.username"),
        "created_at": at("date"),
        "text": first_of("rawContent", "content"),
        "source": first_of("sourceLabel", "source"),
        "user_location": at("user.location"),
        "has_media": has("media.0.fullUrl", "media.0.thumbnailUrl"),
        "is_repost": has("retweetedTweet.id"),
        "lat": at("coordinates.latitude"),
        "lon": at("coordinates.longitude"),
    },
)
TWITTER_V2 = Platform(
    marks=(
        "author.id",
        "edit_history_tweet_ids.0",
        "geo.place_id",
        "geo.coordinates.type",
        "note_tweet.text",
        "attachments.media_keys.0",
        "referenced_tweets.0.type",
    ),
    columns={
        "id": at("id"),
        "user_id": first_of("author_id", "author.id"),
        "created_at": at("created_at"),
        "text": first_of("note_tweet.text", "text"),
        "source": at("source"),
        "user_location": at("author.location"),
        "has_media": has("attachments.media_keys.0"),
        "is_repost": at("referenced_tweets.0.type").eq_missing("retweeted"),
        "lat": at("geo.coordinates.coordinates.1"),
        "lon": at("geo.coordinates.coordinates.0"),
    },
)
TWITTER_V1 = Platform(
    marks=(
        "user.id_str",
        "user.id",
        "user.screen_name",
        "user.location",
        "coordinates.coordinates.0",
        "geo.coordinates.0",
        "extended_tweet.full_text",
        "extended_entities.media.0.type",
        "retweeted_status.id_str",
        "truncated",
    ),
    columns={
        "id": first_of("id_str", "id"),
        "user_id": first_of("user.id_str", "user.id", "user.screen_name"),
        "created_at": at("created_at"),
        "text": first_of("extended_tweet.full_text", "full_text", "text"),
        "source": at("source"),
        "user_location": at("user.location"),
        "has_media": has(
            "extended_entities.media.0.type",
            "entities.media.0.type",
            "extended_tweet.entities.media.0.type",
            "extended_tweet.extended_entities.media.0.type",
        ),
        "is_repost": has("retweeted_status.id_str", "retweeted_status.id"),
        "lat": first_of("coordinates.coordinates.1", "geo.coordinates.0"),
        "lon": first_of("coordinates.coordinates.0", "geo.coordinates.1"),
        "landmark_id": at("landmark_id"),
    },
)
PLATFORMS = (JETSTREAM, BLUESKY, MASTODON, SNSCRAPE, TWITTER_V2, TWITTER_V1)

# What streams and APIs send between posts.
NOTICES = {
    "limit",
    "delete",
    "scrub_geo",
    "status_withheld",
    "user_withheld",
    "disconnect",
    "warning",
    "meta",
    "errors",
    "time_us",
}
PAGES = ("data", "statuses", "results", "rows", "feed", "posts", "tweets", "features")
WRAPPERS = ("doc", "value", "tweet", "post", "data")


def lookup(record: Any, path: list[str]) -> Any:
    """The value at a path of keys and list positions, or None."""
    for step in path:
        if isinstance(record, dict):
            record = record.get(step)
        elif isinstance(record, list | tuple) and step.isdigit() and int(step) < len(record):
            record = record[int(step)]
        else:
            return None
    return record


def has_path(record: Any, path: str) -> bool:
    """Whether the record has this field, if only as a null or below one."""
    steps = path.split(".")
    for depth, step in enumerate(steps):
        if isinstance(parent := lookup(record, steps[:depth]), dict) and step in parent and parent[step] in (None, []):
            return True
    return path in record or lookup(record, steps) is not None


_MARKS = [(mark.split("."), platform) for platform in PLATFORMS for mark in platform.marks]
PLATFORM_KEYS = {path[0] for path, _ in _MARKS}  # a record with none of these is no platform's


def platform_of(record: Record) -> Platform | None:
    """The platform whose layout a record has, if any."""
    return next((owner for path, owner in _MARKS if path[0] in record and lookup(record, path) is not None), None)


def is_flat(names: tuple[str, ...]) -> bool:
    """Whether a record with these fields is a post itself, and in no platform's layout, whatever they hold."""
    return "text" in names and PLATFORM_KEYS.isdisjoint(names)


def is_notice(record: Record) -> bool:
    """Whether a record is a stream's or a database's own message, and no post."""
    return not NOTICES.isdisjoint(record) or str(record.get("_id", record.get("id"))).startswith("_design/")


def unwrap(record: Record) -> list[Any]:
    """The posts in a page of results, a database row or an archive entry; a bare post is itself."""
    if "text" in record or "full_text" in record:
        return [record]
    if isinstance(properties := record.get("properties"), dict):  # a GeoJSON feature
        is_point = lookup(record, ["geometry", "type"]) == "Point"
        return [properties | {"geometry": record["geometry"].get("coordinates")} if is_point else properties]
    inner = next((record[key] for key in PAGES if isinstance(record.get(key), list)), None)
    if inner is None:
        inner = next(([record[key]] for key in WRAPPERS if isinstance(record.get(key), dict)), None)
    if inner is None:
        return [record]
    users = lookup(record, ["includes", "users"])
    authors = {str(lookup(user, ["id"])): user for user in users} if isinstance(users, list) else {}
    posts = []
    for item in inner:
        if not isinstance(item, dict):
            posts.append(item)
            continue
        # Twitter v2 lists a page's authors apart, and Bluesky says beside a post that it was reposted.
        beside = {"author": authors.get(str(item.get("author_id"))), "reason": record.get("reason")}
        posts += unwrap({key: value for key, value in beside.items() if value} | item)
    return posts
