"""The place names that apps add to a post: "@ Place", "(at Place)" and "I'm at Place"."""

import polars as pl

TAG = r"(?:(?:^|[\s(])@[ …]|\(at |^I['’]m at |場所: )"


def venue_tag(text: pl.Series) -> pl.Series:
    """The tagged place of each post, or null."""
    tag = text.str.extract(TAG + r"([^\n]*)").str.replace(r"\s*(?:https?://| w/ |\[pic\]).*", "")
    return tag.str.strip_chars(" )")
