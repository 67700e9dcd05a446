"""Tables of one row a post: whatever came from CSV, Parquet, flat JSON or a DataFrame."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import polars as pl

from geocnn.io.schema import Schema
from geocnn.io.source import LINE, Source

CHUNK_ROWS = 30_000
FORMULA = r"('*[=+\-@\t\r])"  # a spreadsheet runs a cell that starts so, unless an apostrophe goes first


def unguarded(table: pl.DataFrame) -> pl.DataFrame:
    """Take off the apostrophes that kept a spreadsheet from running cells."""
    guarded = (cells for cells in table.get_columns() if cells.dtype == pl.String and cells.str.starts_with("'").any())
    return table.with_columns(cells.str.replace(f"^'{FORMULA}", "$1") for cells in guarded)


def canonical_names(table: pl.DataFrame, names: Sequence[str], schema: Schema) -> pl.DataFrame:
    """Rename the columns that `schema` knows. `names` are all that the file has, which tell its tool."""
    found = schema.match(names)
    schema.note_unused(names, found.values())
    if found.get("time") == found.get("created_at"):
        found.pop("time", None)
    columns = {column: table[name] for column, name in found.items()}
    if "referenced_tweets.retweeted.id" in names or {"author_id", "geo.coordinates.coordinates"} <= set(names):
        # twarc spells out line breaks
        columns["text"] = columns["text"].str.replace_many([r"\n", r"\r"], ["\n", "\r"])
    if {"status_id", "screen_name"} <= set(names):
        # rtweet puts an x before ids, and its lat_lng() falls back on the middle of a bounding box
        for column in columns.keys() & {"id", "user_id"}:
            columns[column] = columns[column].cast(pl.String).str.replace(r"^x(\d+)$", "$1")
        if "lon_lat" in columns:
            columns = {column: cells for column, cells in columns.items() if column not in ("lat", "lon")}
    return pl.DataFrame([*(cells.alias(column) for column, cells in columns.items()), table[LINE]])


def from_typed(table: pl.DataFrame, names: Sequence[str], first_row: int, schema: Schema) -> pl.DataFrame:
    """Cells of a table that has types of its own. Times stay times; all else is read as text would be."""
    cells = {name: _as_text(table[name]) for name in table.columns}
    chunk = canonical_names(pl.DataFrame({**cells, LINE: range(first_row, first_row + table.height)}), names, schema)
    if "time" in chunk.columns:
        chunk = chunk.with_columns(pl.col("^created_at$").cast(pl.String))
    return chunk.with_columns(pl.exclude("created_at", LINE).cast(pl.String))


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Datetime:
        return cells
    if cells.dtype.is_nested():
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    if cells.dtype == pl.Binary:  # such as GeoParquet's geometry
        return pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)


def read_parquet(file: str | BytesIO, schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    """Chunks of cells from a Parquet file."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    source.unit, source.has_header = "row", True
    try:
        parquet = ParquetFile(file)
        names = parquet.schema_arrow.names
        if complaint := schema.complaint(names):
            raise source.error(complaint)
        row = 1
        for batch in parquet.iter_batches(CHUNK_ROWS, columns=list(set(schema.match(names).values()))):
            batch.validate(full=True)
            # Polars knows no zone such as +05:30; the moments are the same in UTC.
            types = (
                pa.timestamp(kind.unit, "UTC") if getattr(kind, "tz", None) else kind for kind in batch.schema.types
            )
            batch = batch.cast(pa.schema(zip(batch.schema.names, types, strict=True)))
            yield from_typed(pl.DataFrame(batch), names, row, schema)
            row += len(batch)
    except (pa.ArrowException, pl.exceptions.PolarsError, OSError, UnicodeDecodeError) as error:
        raise source.error(f"unreadable Parquet data ({str(error).splitlines()[0]})") from None
