"""The place names that apps add to a post: "@ Place", "(at Place)" and "I'm at Place"."""

import polars as pl

from geocnn.io.cells import may_have

TAG = r"(?:(?:^|[\s(])@[ …]|\(at |^I['’]m at |場所: )"
_FIRST_TAG = pl.first().str.extract_all(TAG + r"[^\n]*").list.first()  # much quicker than a capture group
_PLACE = _FIRST_TAG.str.replace_all(rf"^{TAG}|(?:https?://| w/ |\[pic\]).*", "").str.strip_chars(" )")


def venue_tag(text: pl.Series) -> pl.Series:
    """The tagged place of each post, or null."""
    return text.to_frame().select_seq(_PLACE).to_series() if may_have(text, TAG) else text.clear(len(text))


def tagged_name(text: pl.Series) -> pl.Series:
    """The same without the town or address that follows the name."""
    return venue_tag(text).str.replace(r"(?:,| in | \(| - @|\s\s).*", "")


def without_tags(text: pl.Series) -> pl.Series:
    """The text as it would be without a geotag: no venue tag, no @mention, as in Cao et al."""
    text = text.str.replace_all(r"\((?:@|at) (?:[^()\n]|\([^()\n]*\))*\)", " ")
    return text.str.replace_all(TAG + r"[^\n]*", "").str.replace_all(r"@\w+", "").str.strip_chars()


def from_foursquare(posts: pl.DataFrame) -> pl.Series:
    """By the source or, where there is none, by the words that Foursquare and Swarm write."""
    by_words = posts["text"].str.contains(r"^I['’]m at |\(@ ")
    return posts["source"].str.contains("(?i)foursquare|swarm").fill_null(by_words)
