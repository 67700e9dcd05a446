"""Tell a file's format from its first bytes, since a pipe has no name and names mislead."""

import codecs
from collections.abc import Iterator
from io import BytesIO
from itertools import chain

import polars as pl

from geocnn.io.formats.delimited import read_delimited
from geocnn.io.formats.flat import read_parquet
from geocnn.io.formats.json_document import is_document, read_json_document
from geocnn.io.formats.json_lines import read_json_lines
from geocnn.io.schema import Schema
from geocnn.io.source import MAX_RECORD_BYTES, Source


def read_cells(source: Source, schema: Schema, blocks: Iterator[bytes] | None = None) -> Iterator[pl.DataFrame]:
    """Chunks of unparsed cells under canonical names, from a file of any format that we know."""
    blocks = blocks or source.blocks()
    head = b""
    for block in blocks:  # a pipe may deliver less than a line
        head += block
        if b"\n" in head.lstrip() or len(head) > MAX_RECORD_BYTES // 16:
            break
    head = head.removeprefix(codecs.BOM_UTF8)
    start = head[:100_000].decode(errors="replace")
    if head.startswith(b"PAR1"):
        in_place = source.rereadable and not source.path.lower().endswith(".gz")
        return read_parquet(source.path if in_place else BytesIO(b"".join([head, *blocks])), schema, source)
    if head.startswith(b"PK\x03\x04"):
        raise source.error("this is a zip archive or an Excel workbook; unpack it, or save it as CSV")
    if not head.strip():
        return iter(())
    if is_document(start):
        return read_json_document(chain([head], blocks), schema, source)
    if start.lstrip().startswith("{") or source.path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return read_json_lines(chain([head], blocks), schema, source)
    return read_delimited(head, blocks, schema, source)
