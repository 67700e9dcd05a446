"""Tables to files, chunk by chunk, in the format that the extension names. A file appears whole or not at all."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from geocnn.errors import InputError
from geocnn.io.formats.flat import FORMULA, with_changed

Chunks = Iterable[pl.DataFrame]


def _iso_times(chunk: pl.DataFrame) -> pl.DataFrame:
    times = (name for name, kind in chunk.schema.items() if kind == pl.Datetime)
    if pl.Datetime not in chunk.dtypes:
        return chunk
    return chunk.with_columns(
        pl.format("{}T{}Z", pl.col(name).dt.date(), pl.col(name).dt.replace_time_zone(None).dt.to_string("%T")).alias(
            name
        )
        for name in times
    )


def _csv(chunks: Chunks, file: BinaryIO) -> None:
    for index, chunk in enumerate(chunks):
        # Reading takes the apostrophe off again, and decodes a post's entities once.
        chunk = with_changed(chunk, _may_run, _guarded)
        if "text" in chunk:
            chunk = chunk.with_columns(pl.col("text").str.replace_all("&(amp|lt|gt);", "&amp;$1;"))
        _iso_times(chunk).write_csv(file, include_header=index == 0)
        file.flush()


def _guarded(cells: pl.Series) -> pl.Series:
    guarded = cells.str.replace(f"^{FORMULA}", "'$1")
    # A negative number in a copied column is no formula, and should stay a number.
    return (
        guarded
        if cells.name == "text"
        else cells.zip_with(cells.str.contains(r"^-[0-9]+\.[0-9]+$").fill_null(False), guarded)
    )


def _may_run(cells: pl.Series) -> pl.Series:
    """Whether each may start as a formula does, which its first byte tells much sooner than the pattern."""
    return cells.cast(pl.Binary).bin.get(0, null_on_oob=True).is_in(list(b"'=+-@\t\r"))


def _jsonl(chunks: Chunks, file: BinaryIO) -> None:
    for chunk in chunks:
        _iso_times(chunk).write_ndjson(file)


def _parquet(chunks: Chunks, file: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (chunk.to_arrow() for chunk in chunks)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)


def _geometry(chunk: pl.DataFrame) -> pl.Expr:
    """Each row's point; none for the answers to a post that is likelier at no landmark than at its first."""
    is_placed = pl.col("lat").is_not_null()
    if {"rank", "probability", "p_elsewhere"} <= set(chunk.columns) and chunk["p_elsewhere"].dtype.is_float():
        is_placed &= pl.when(rank=1).then(pl.col("probability") >= pl.col("p_elsewhere")).forward_fill()
    return pl.when(is_placed).then(pl.struct(type=pl.lit("Point"), coordinates=pl.concat_list("lon", "lat")))


def _geojson(chunks: Chunks, file: BinaryIO) -> None:
    file.write(b'{"type":"FeatureCollection","features":[')
    separator = "\n"
    for chunk in chunks:
        if chunk.height:
            feature = pl.struct(type=pl.lit("Feature"), geometry=_geometry(chunk), properties=pl.struct(pl.all()))
            file.write(
                (separator + _iso_times(chunk).select(feature.struct.json_encode().str.join(",\n")).item()).encode()
            )
            separator = ",\n"
    file.write(b"\n]}\n")


WRITERS: dict[str, Callable[[Chunks, BinaryIO], None]] = {
    ".csv": _csv,
    ".jsonl": _jsonl,
    ".parquet": _parquet,
    ".geojson": _geojson,
}


def check_output(path: str | None, inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, a name that gives no format or that would replace an input."""
    if path in (None, "-"):
        return
    out = Path(str(path))
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITERS)}")
    if out.exists() and any(Path(name).exists() and out.samefile(name) for name in inputs):
        raise InputError(f"{path}: this is also an input; write to another file")


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete. A link is followed, and a mode is kept."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device
            with target.open("wb") as file:
                yield file
            return
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_table(chunks: Chunks, path: str | Path | None) -> None:
    """Write at least one chunk to `path`, or as CSV to standard output."""
    if path is None or path == "-":
        try:
            _csv(chunks, sys.stdout.buffer)
        except OSError as error:  # polars drops the error's number
            raise (BrokenPipeError() if "Broken pipe" in str(error) else error) from None
    else:
        with replacing(path) as file:
            WRITERS[Path(path).suffix.lower()](chunks, file)
