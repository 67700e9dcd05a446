"""Where rows come from: finding files, reading their bytes, and keeping count of what was passed over."""

import glob
import gzip
import os
import select
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from geocnn.errors import InputError

BLOCK_BYTES = 4 << 20
SMALL_BYTES = 20_000  # below this, parsing in Python is quicker than starting a bulk parser
MAX_RECORD_BYTES = 16 << 20
TOO_LARGE = f"a record is larger than the limit of {MAX_RECORD_BYTES >> 20} MB"
LINE = "__line__"  # the column that says where each row stands in its file
SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".js", ".parquet", ".txt"}


@dataclass
class Source:
    """A file, standard input (`-`), or a value passed in Python."""

    path: str
    skip_bad: bool = False
    unit: str = "line"
    skipped: Counter[str] = field(default_factory=Counter)
    has_header: bool = False
    block_factor: int = 1  # a reader may ask for larger blocks
    _cut: bool = False

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def rereadable(self) -> bool:
        return self.path != "-" and self.unit == "line" and Path(self.path).is_file()

    def error(self, cause: str, line: int | None = None) -> InputError:
        """An error that names this source and, if given, the line."""
        return InputError(f"{self.name}{'' if line is None else f', {self.unit} {line}'}: {cause}")

    def reject(self, line: int, cause: str) -> None:
        """Stop at a broken row, or count it if the user asked to go on."""
        if not self.skip_bad:
            raise self.error(cause, line) from None
        self.skipped["broken"] += 1

    def cut_off(self) -> None:
        """Note that the last row stops short, as it does when a collector is interrupted."""
        self.skipped["cut off at the end of the file"] += not self._cut
        self._cut = True

    def blocks(self) -> Iterator[bytes]:
        """The bytes, unzipped, in large blocks; from a pipe, in whatever has arrived."""
        try:
            with ExitStack() as stack:
                # A handle of our own, since Python cannot exit while a thread reads from sys.stdin.
                handle = sys.stdin.fileno() if self.path == "-" else self.path
                file = stack.enter_context(open(handle, "rb", closefd=self.path != "-"))
                stream = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
                piped = os.name == "posix" and not file.seekable()
                while block := _gather(stream, file if piped else None, BLOCK_BYTES * self.block_factor):
                    yield block
        except (OSError, zlib.error) as error:
            raise self.error(getattr(error, "strerror", None) or f"damaged gzip data ({error})") from None
        except EOFError:
            self.cut_off()


def _gather(stream: Any, pipe: Any, most: int) -> bytes:
    pieces, size, deadline = [], 0, time.monotonic() + 0.1
    try:
        while size < most and (piece := stream.read1(most - size)):
            pieces.append(piece)
            size += len(piece)
            if pipe and (time.monotonic() > deadline or not select.select([pipe], [], [], 0.005)[0]):
                break
    except EOFError:  # unfinished gzip data: hand over what came; the next read raises again
        if not pieces:
            raise
    return b"".join(pieces)


def whole_lines(blocks: Iterable[bytes], source: Source, end: bytes = b"\n") -> Iterator[tuple[int, bytes]]:
    """Blocks cut at line ends, each with its first line's number. Only the last may stop within a line."""
    line, rest, skipping = 1, b"", False
    for block in blocks:
        first, last = block.find(end) + 1, block.rfind(end) + 1
        if not skipping and len(rest) + (first or len(block)) > MAX_RECORD_BYTES:
            source.reject(line, TOO_LARGE)
            rest, skipping = b"", True
        if not last:
            rest = b"" if skipping else rest + block
            continue
        lines = b"".join([rest, memoryview(block)[first - 1 if skipping else 0 : last]])
        yield line, lines
        line, rest, skipping = line + _count_lines(lines, end), block[last:], False
    if rest:
        yield line, rest


def _count_lines(block: bytes, end: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == end[0]))  # far quicker than bytes.count


def find_files(patterns: Iterable[str | Path]) -> list[str]:
    """Expand folders and globs, each in sorted order."""
    found: list[str] = []
    for pattern in map(str, patterns):
        path = Path(pattern).expanduser()
        if pattern == "-" or (path.exists() and not path.is_dir()):
            matches = [pattern if pattern == "-" else str(path)]
        elif path.is_dir():
            inside = glob.glob(f"{glob.escape(str(path))}/**/*", recursive=True)  # noqa: PTH207
            matches = [name for name in inside if Path(name.lower().removesuffix(".gz")).suffix in SUFFIXES]
        else:
            matches = glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not (files := sorted(name for name in matches if not Path(name).is_dir())):
            raise InputError(f"{pattern}: {'no files of posts in this folder' if path.is_dir() else 'no such file'}")
        found += files
    return found
