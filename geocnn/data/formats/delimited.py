"""CSV and its relatives, as programs and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from geocnn.data.formats.flat import canonical_names, unguarded
from geocnn.data.schema import Schema
from geocnn.data.source import LINE, MAX_RECORD_BYTES, TOO_LARGE, Source, whole_lines

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30  # lines
ESCAPE = "\uffff"  # not a character, so no text has it; shields bare carriage returns from the csv module
BARE_RETURN = re.compile(r"\r(?!\r*\n)")


def read_delimited(head: bytes, blocks: Iterable[bytes], schema: Schema, source: Source) -> Iterator[pl.DataFrame]:
    """Chunks of a file whose first block is `head`."""
    csv.field_size_limit(MAX_RECORD_BYTES)
    batches = _lines(chain([head], blocks), source, b"\r" if b"\r" in head and b"\n" not in head else b"\n")
    first = next(batches, [])
    above, separator, header = _find_header(first, schema, source)
    rows = _Rows(separator, len(header), above + 2, source)
    for lines in chain([first[above + 1 :]], batches, [None]):
        cells, numbers = rows.read(lines)
        if cells:
            yield _table(cells, numbers, header, schema)


def _lines(blocks: Iterable[bytes], source: Source, end: bytes) -> Iterator[list[str]]:
    for first, block in whole_lines(blocks, source, end):
        block = block.replace(end, b"\n")
        try:
            text = block.decode()
        except UnicodeDecodeError:
            text = "\n".join(_decode(line, number, source) for number, line in enumerate(block.split(b"\n"), first))
        *lines, unfinished = BARE_RETURN.sub(ESCAPE + "\r", text.replace(ESCAPE, "")).split("\n")
        yield [line + "\n" for line in lines] + [unfinished] * bool(unfinished)


def _decode(line: bytes, number: int, source: Source) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        source.reject(number, "the text is not UTF-8; save the file as UTF-8")
        return ""


def _find_header(lines: list[str], schema: Schema, source: Source) -> tuple[int, str, list[str]]:
    """The line and the separator that give the most known columns, which passes over any title."""
    tries = [
        (
            index,
            separator,
            next(csv.reader([line[:100_000].replace("\r", "").rstrip().rstrip(separator)], delimiter=separator)),
        )
        for index, line in enumerate(lines[:HEADER_WITHIN])
        for separator in SEPARATORS
        if line.strip()
    ]

    def merit(index: int, _: str, names: list[str]) -> tuple[int, ...]:
        return not schema.complaint(names), len(schema.match(names)), -index, len(names)

    index, separator, names = max(tries, key=lambda found: merit(*found), default=(0, ",", []))
    if complaint := schema.complaint(names):
        raise source.error(complaint, index + 1)
    return index, separator, names


class _Rows:
    """Cuts lines into rows as they arrive, holding back a row whose quoted cell goes on in later lines."""

    def __init__(self, separator: str, width: int, line: int, source: Source) -> None:
        self.separator, self.width, self.line, self.source = separator, width, line, source
        self.held: list[str] = []

    def read(self, more: list[str] | None) -> tuple[list[list[str]], list[int]]:
        """Rows and their line numbers. None means that the file has ended."""
        lines, at, width = self.held + (more or []), 0, self.width
        rows: list[list[str]] = []
        numbers: list[int] = []
        while at < len(lines):
            start, reader = (
                at,
                csv.reader(lines[at:], delimiter=self.separator, escapechar=ESCAPE, strict=True),
            )
            try:
                for row in reader:
                    if len(row) == width or self._fits(row, lines[at], self.line + at):
                        rows.append(row)
                        numbers.append(self.line + at)
                    at = start + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and more is not None:
                    break
                as_typed = lines[at].rstrip("\r\n").replace(ESCAPE, "").split("\t")
                if self.separator == "\t" and len(as_typed) == width:  # many TSV files have no quoting at all
                    rows.append(as_typed)
                    numbers.append(self.line + at)
                elif not lines[at].endswith("\n"):
                    self.source.cut_off()
                else:
                    unclosed = "a quotation mark is not closed where its cell ends"
                    self.source.reject(self.line + at, TOO_LARGE if "limit" in str(error) else unclosed)
                at += 1
        self.held, self.line = lines[at:], self.line + at
        return rows, numbers

    def _fits(self, row: list[str], text: str, line: int) -> bool:
        """Whether a row of another width is a row all the same."""
        if not "".join(row).strip():
            return False
        if len(row) > self.width and not "".join(row[self.width :]).strip():
            return True
        if len(row) < self.width and not text.endswith("\n"):
            self.source.cut_off()
        else:
            self.source.reject(line, f"{len(row)} cells, but the header has {self.width}")
        return False


def _table(rows: list[list[str]], numbers: list[int], header: list[str], schema: Schema) -> pl.DataFrame:
    wanted = {name: header.index(name) for name in schema.match(header).values()}
    cells = pl.DataFrame({name: pl.Series([row[at] for row in rows], dtype=pl.String) for name, at in wanted.items()})
    table = unguarded(cells).with_columns(pl.Series(LINE, numbers))
    empty = pl.all_horizontal(pl.col(name).str.strip_chars() == "" for name in wanted)
    # Joined files repeat their header; but a post in a file of one column may well say "text".
    header_again = pl.all_horizontal(
        len(wanted) > 1, *(pl.col(name).str.strip_chars("\ufeff") == name for name in wanted)
    )
    return canonical_names(table.filter(~(empty | header_again)), header, schema)
