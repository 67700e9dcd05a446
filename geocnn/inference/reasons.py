"""Why an answer was given: take out each word and field in turn, and see how far its probability falls.

This asks the model itself, so it holds for every model.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from geocnn.data.fields import post_keys
from geocnn.io.schema import EXTRA
from geocnn.text.normalize import MAX_CHARACTERS

FIELDS = ("user_id", "created_at", "source", "user_location", "has_media")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
PIECES = rf"\s+|[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+"
MAX_WORDS = 100  # of a post that are tried

Probability = Callable[[pl.DataFrame, np.ndarray], np.ndarray]  # of one given landmark for each post


def reasons(posts: pl.DataFrame, answers: np.ndarray, probability: Probability, most: int) -> pl.DataFrame:
    """Columns row, kind (word or field), reason and weight: each post's strongest reasons, in order."""
    posts = posts.with_columns(key=post_keys(posts), answer=answers).with_row_index("row")
    trials: list[tuple[int, str, str, str]] = []
    for row, pieces in enumerate(posts["text"].str.head(MAX_CHARACTERS).str.extract_all(PIECES).to_list()):
        words = list(dict.fromkeys(piece for piece in pieces if not piece.isspace()))[:MAX_WORDS]
        trials += [(row, "word", word, "".join(piece for piece in pieces if piece != word)) for word in words]
    without_word = pl.DataFrame(
        trials, {"row": pl.UInt32, "kind": pl.String, "reason": pl.String, "text": pl.String}, orient="row"
    )
    altered = [without_word.join(posts.drop("text"), on="row", maintain_order="left")]
    for name in (*FIELDS, *(column for column in posts.columns if column.startswith(EXTRA))):
        blank = pl.lit(None, posts.schema[name]).alias(name)
        altered.append(
            posts.drop_nulls(name).with_columns(blank, kind=pl.lit("field"), reason=pl.lit(name.removeprefix(EXTRA)))
        )
    tried = pl.concat([posts, *altered], how="diagonal")
    after = probability(tried, tried["answer"].to_numpy())
    tried = tried.select("row", "kind", "reason", weight=(after[tried["row"].to_numpy()] - after).round(7))
    strongest = tried.filter(pl.col("weight") > 0).sort("row", -pl.col("weight"), maintain_order=True)
    return strongest.group_by("row", maintain_order=True).head(most)
