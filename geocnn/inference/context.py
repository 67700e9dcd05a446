"""Gathering the rows of an input, chunk by chunk, as evidence for each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from geocnn.data.cells import among
from geocnn.data.dataset import Dataset, as_modelled
from geocnn.data.fields import post_keys
from geocnn.data.labels import label_each
from geocnn.data.user_terms import UserTerms
from geocnn.errors import InputError
from geocnn.inference.predictor import Predictor, on_every_core

MOST_GEOTAGS = 500_000  # past so many, a sample of them counts
CHUNK = 16_384

WORDING = pl.struct("user_id", "text").hash()  # all that tells a post without a time from a copy of it

Digest = tuple[pl.DataFrame, pl.Series, dict[str, UserTerms]]


class ContextRows:
    """It keeps the geotagged rows, and of the others only a hash, and each user's telling terms."""

    def __init__(self, predictor: Predictor, is_past: bool) -> None:
        model = predictor.model
        if not model.reads_context:
            raise InputError(
                "context: this run has not learned to go by visits; train it with some geotagged posts"
                if model.ranks_spots
                else f"context: a {model.config.model} model ranks each post alone; fusion can use the other rows"
            )
        self.plain, self.is_past = predictor, is_past
        self._tagged: list[pl.DataFrame] = []
        self._wordings: list[pl.Series] = []
        self._terms: dict[str, list[UserTerms]] = defaultdict(list)
        self._one_in = 1  # of the geotagged rows is kept

    def adding(self, chunks: Iterable[pl.DataFrame]) -> Predictor:
        """The predictor that knows these rows, and all that were added before."""
        for tagged, wordings, terms in on_every_core(self._digest, chunks, CHUNK):
            self._wordings += [] if self.is_past else [wordings]  # a row without a time is in nobody's past
            self._tagged.append(self._sampled(tagged))
            if sum(map(len, self._tagged)) > MOST_GEOTAGS:
                self._one_in *= 2
                self._tagged = [self._sampled(pl.concat(self._tagged))]
            for source, more in terms.items():
                (parts := self._terms[source]).append(more)
                if sum(map(len, parts)) > 2 * len(parts[0]):
                    parts[:] = [UserTerms.merged(parts)]
        if not self._tagged:
            return self.plain
        self._tagged = [pl.concat(self._tagged, rechunk=True)]
        rows = among(Dataset(self._distinct(self._tagged[0]), self.plain.listed, "UTC"), self.plain.places)
        terms = {source: UserTerms.merged(parts) for source, parts in self._terms.items()}
        return replace(
            self.plain,
            model=self.plain.model.with_context(rows, terms, self.is_past),
            places=rows.landmarks,
            plain=self.plain,
        )

    def _digest(self, posts: pl.DataFrame) -> Digest:
        posts = posts.with_columns(wording=WORDING)
        model, wordings, posts = self.plain.model, posts["wording"], posts.filter(~pl.col("is_repost"))
        has_place = pl.col("lat").is_not_null() | pl.col("landmark_id").is_not_null()
        tagged = label_each(posts.filter(has_place), self.plain.listed, model.config, self.plain.piles)
        tagged = as_modelled(tagged, model.config)
        tagged = tagged.with_columns(key=post_keys(tagged), text=pl.lit(""))
        return tagged, wordings, model.digest(as_modelled(posts, model.config))

    def _distinct(self, tagged: pl.DataFrame) -> pl.DataFrame:
        """Without the rows that have no time and a copy, for which their geotag would be its own."""
        if self.is_past or not tagged["created_at"].has_nulls():
            return tagged
        wordings = pl.concat(self._wordings)
        wordings = wordings.filter(wordings.is_in(tagged["wording"].implode()))
        copied = wordings.filter(wordings.is_duplicated())
        return tagged.filter(pl.col("created_at").is_not_null() | ~pl.col("wording").is_in(copied.implode()))

    def _sampled(self, tagged: pl.DataFrame) -> pl.DataFrame:
        return tagged.filter(pl.col("key").hash() % self._one_in == 0) if self._one_in > 1 else tagged


def in_context(
    predictor: Predictor, chunks: Iterable[pl.DataFrame], context: str, as_they_come: bool = False
) -> Iterator[tuple[Predictor, Iterable[pl.DataFrame]]]:
    """The chunks in groups, each with the predictor that knows its `context`.

    That needs all the chunks first; but `as_they_come`, the past of each is the chunks up to it.
    """
    if context == "none":
        yield predictor, chunks
        return
    rows = ContextRows(predictor, is_past=context == "past")
    for group in ([chunk] for chunk in chunks) if as_they_come and context == "past" else [list(chunks)]:
        if group:
            yield rows.adding([pl.concat(group)]), group
