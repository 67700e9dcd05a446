"""CSV and its relatives, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from geocnn.data.formats.flat import CHUNK_ROWS, canonical_names
from geocnn.data.schema import Schema
from geocnn.data.source import LINE, MAX_RECORD_BYTES, TOO_LARGE, Source, whole_lines

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # lines
FORMULA = r"('*[=+\-@\t\r])"  # a spreadsheet runs a cell that starts so, unless an apostrophe goes first
ESCAPE = "\uffff"  # not a character, so no text has it; shields bare carriage returns from the csv module
BARE_RETURN = re.compile(r"\r(?!\r*\n)")


class _Lines:
    """Feeds the csv module, and knows when the next line would have to be waited for."""

    def __init__(self, blocks: Iterable[bytes], source: Source, end: bytes) -> None:
        self.blocks, self.source, self.end = blocks, source, end
        self.available, self.unfinished = 0, False

    def batches(self) -> Iterator[list[str]]:
        for first, block in whole_lines(self.blocks, self.source, self.end):
            self.unfinished = not block.endswith(self.end)
            block = block.replace(self.end, b"\n")
            try:
                text = block.decode()
            except UnicodeDecodeError:
                text = "\n".join(self._decode(*numbered) for numbered in enumerate(block.split(b"\n"), first))
            text = BARE_RETURN.sub(ESCAPE + "\r", text.replace(ESCAPE, ""))
            lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
            self.available += len(lines)
            yield lines

    def _decode(self, number: int, line: bytes) -> str:
        try:
            return line.decode()
        except UnicodeDecodeError as error:
            if self.unfinished and error.end == len(line):
                self.source.cut_off()
            else:
                self.source.reject(number, "the text is not UTF-8; save the file as UTF-8")
            return ""


def _find_header(lines: list[str], schema: Schema, source: Source) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most known columns, which passes over any title."""
    tries = [
        (index, separator, next(csv.reader([line[:100_000]], delimiter=separator, escapechar=ESCAPE), []))
        for index, line in enumerate(lines[:HEADER_WITHIN])
        for separator in SEPARATORS
        if line.strip()
    ]

    def merit(names: list[str]) -> tuple[bool, int]:
        return not schema.complaint(names), len(schema.match(names))

    index, separator, names = max(tries, key=lambda try_: (merit(try_[2]), -try_[0], len(try_[2])), default=(0, ",", []))
    if complaint := schema.complaint(names):
        raise source.error(complaint, index + 1)
    return index, separator, names


def read_delimited(head: bytes, blocks: Iterable[bytes], schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    """Chunks of a file whose first block is `head`."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    lines = _Lines(chain([head], blocks), source, b"\r" if b"\r" in head and b"\n" not in head else b"\n")
    batches = lines.batches()
    first = next(batches, [])
    above, separator, header = _find_header(first, schema, source)
    while not header[-1].strip():
        header.pop()
    width = len(header)
    body = chain(first[above + 1 :], chain.from_iterable(batches))
    reader = csv.reader(body, delimiter=separator, escapechar=ESCAPE, strict=True)
    rows: list[list[str]] = []
    numbers: list[int] = []
    start, ended = above + 2, False
    while not ended:
        try:
            for row in reader:
                end = reader.line_num + above + 1
                if len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
                    rows.append(row)
                    numbers.append(start)
                elif "".join(row).strip():
                    if lines.unfinished and len(row) < width:
                        source.cut_off()
                    else:
                        source.reject(start, f"{len(row)} cells, but the header has {width}")
                start = end + 1
                if end == lines.available or len(rows) == CHUNK_ROWS:
                    break
            else:
                ended = True
        except csv.Error as error:
            if lines.unfinished and start == lines.available and "end of data" in str(error):
                source.cut_off()
            else:
                source.reject(start, TOO_LARGE if "limit" in str(error) else "a quotation mark is not closed where its cell ends")
            start = reader.line_num + above + 2
        if rows:
            yield _table(rows, numbers, header, schema, source)
            rows, numbers = [], []


def _table(rows: list[list[str]], numbers: list[int], header: list[str], schema: Schema, source: Source) -> pl.DataFrame:
    wanted = {name: header.index(name) for name in schema.match(header).values()}
    cells = pl.DataFrame({name: pl.Series([row[at] for row in rows], dtype=pl.String) for name, at in wanted.items()})
    table = cells.with_columns(pl.all().str.replace(f"^'{FORMULA}", "$1"), pl.Series(LINE, numbers))
    empty = pl.all_horizontal(pl.col(name).str.strip_chars() == "" for name in wanted)
    header_again = pl.all_horizontal(pl.col(name).str.strip_chars("\ufeff") == name for name in wanted)
    if len(wanted) == 1:  # a post may well say "text"
        header_again = pl.lit(False)
    return canonical_names(table.filter(~(empty | header_again)), header, schema)
