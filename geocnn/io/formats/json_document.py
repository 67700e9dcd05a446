"""JSON that is not one record a line: arrays, archives, database dumps and indented records."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from geocnn.io.formats.json_lines import DECODER, TOO_DEEP
from geocnn.io.formats.records import read_records
from geocnn.io.schema import Schema
from geocnn.io.source import MAX_RECORD_BYTES, TOO_LARGE, Source

# An archive's `window.YTD... = [`, CouchDB's `{"total_rows": 6, "rows": [`, or GeoJSON's like of it.
OPENING = re.compile(r'\s*(?:window\.[\w.]+\s*=|(\{)[^][{}]*"(?:rows|docs|features)"\s*:(?=\s*\[))')
BETWEEN = re.compile(r"[][\s,;]*")


def is_document(head: str) -> bool:
    """Whether a file that starts so is JSON that is not one record a line."""
    return bool(OPENING.match(head) or re.match(r'\s*(\[\s*([][{]|$)|\{\s*\n|\{[^\n]*[,{[]\s*\n\s*")', head))


def read_json_document(blocks: Iterable[bytes], schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    """Decode record by record, so that a huge array is never in memory whole."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    text, line, depth, enveloped = "", 1, 0, False
    for count, block in enumerate(chain(blocks, [b""])):
        try:
            text += decoder.decode(block)
        except UnicodeDecodeError as error:
            raise source.error(
                "the text is not UTF-8", line + text.count("\n") + block.count(b"\n", 0, error.start)
            ) from None
        at = counted = 0
        if count == 0 and (opening := OPENING.match(text)):
            at, enveloped = opening.end(), bool(opening[1])
        records: list[tuple[int, Any]] = []
        while (between := BETWEEN.match(text, at)) and (at := between.end()) <= len(text):
            depth += between[0].count("[") - between[0].count("]")
            line, counted = line + text.count("\n", counted, at), at
            if depth > 1000:
                raise source.error(TOO_DEEP, line)
            if enveloped and depth == 0:  # what follows the rows is the database's own
                at = len(text)
            if at == len(text):
                break
            try:
                record, end = DECODER.raw_decode(text, at)
            except RecursionError:
                raise source.error(TOO_DEEP, line) from None
            except json.JSONDecodeError as error:
                if text.find("\n", error.pos) < 0:  # no line follows the fault: the rest may be on its way
                    break
                source.reject(
                    line + text.count("\n", at, error.pos),
                    f"not valid JSON ({error.msg.removesuffix(' at')})",
                )
                indent = text[text.rfind("\n", 0, at) + 1 : at]
                resume = text.find(f"\n{' ' * len(indent) if indent.strip() else indent}{{", at)
                at = resume if resume >= 0 else len(text)
            else:
                if end - at > MAX_RECORD_BYTES:
                    raise source.error(TOO_LARGE, line)
                records.append((line, record))
                at = end
        text = text[at:]
        if len(text) > MAX_RECORD_BYTES:
            raise source.error(TOO_LARGE, line)
        yield read_records(records, schema, source)
    if text or depth > 0:
        source.reject(line, "the JSON is broken or stops before its end")
