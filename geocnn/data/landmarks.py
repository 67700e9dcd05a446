"""The list of landmarks, from a table or from GeoJSON."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from geocnn import geo
from geocnn.data.cells import Cells
from geocnn.data.formats.detect import read_cells
from geocnn.data.formats.records import read_records
from geocnn.data.schema import LANDMARKS
from geocnn.data.source import Source


def read_landmarks(path: str | Path, first_number: int = 1) -> pl.DataFrame:
    """Columns id, name, lat, lon and category. In a list without ids, the rows are numbered."""
    source = Source(str(path))
    blocks = source.blocks()
    head = next(blocks, b"")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b'"features"' in head:
        source.unit = "feature"
        chunks = [read_records(_features(b"".join([head, *blocks]), source), LANDMARKS, source)]
    else:
        chunks = list(read_cells(source, LANDMARKS, chain([head], blocks)))
    if not sum(map(len, chunks)):
        raise source.error("there are no landmarks in it")
    cells = Cells(pl.concat(chunks, how="diagonal"), source)
    ids = cells.identifier("id")
    if ids.is_null().all():
        ids = pl.Series(range(first_number, first_number + len(ids))).cast(pl.String)
    lat, lon = cells.point()
    cells.refuse(lat.is_null(), ids, "landmark {} has no coordinates")
    cells.refuse(ids.is_null(), cells.words("name"), "landmark {} has no id, though others have")
    cells.refuse(~ids.is_first_distinct(), ids, "duplicate id {}: an earlier landmark has the same")
    return cells.keep(
        {"id": ids, "name": cells.words("name"), "lat": lat, "lon": lon, "category": cells.words("category")}
    )


def points_of(table: pl.DataFrame) -> np.ndarray:
    return np.stack([table["lat"].to_numpy(), table["lon"].to_numpy()], axis=1)


def index_of(ids: pl.Series, landmarks: pl.DataFrame) -> pl.Series:
    """The row of each id in the list, or null."""
    return ids.replace_strict(landmarks["id"], pl.Series(range(landmarks.height)), default=None, return_dtype=pl.Int64)


def _features(content: bytes, source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        features = list(json.loads(content)["features"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise source.error(f"not valid GeoJSON ({error})") from None
    for number, feature in enumerate(features, 1):
        try:
            corners = np.array(list(_positions(feature["geometry"]["coordinates"])), float)
            corners[:, 0] = geo.unwrapped(corners[:, 0], corners[0, 0])
            lon, lat = (corners.min(axis=0) + corners.max(axis=0)) / 2  # of a building or park, the middle
            lon = geo.unwrapped(lon, 0) if abs(corners[0, 0]) <= 180 else lon
            own = {"id": feature["id"]} if feature.get("id") is not None else {}
            yield (
                number,
                {"lat": lat, "lon": lon} | own | (feature.get("properties") or {}) | {"lat": lat, "lon": lon},
            )
        except (ValueError, LookupError, TypeError, RecursionError):
            raise source.error("it has no geometry with coordinates", number) from None


def _positions(coordinates: list[Any]) -> Iterator[list[float]]:
    if isinstance(coordinates[0], list):
        for part in coordinates:
            yield from _positions(part)
    else:
        yield coordinates[:2]
