"""Large files of nothing but numbers and commas, which Polars reads a block at a time.

A block goes to Polars as one long column. Its speed then does not depend on the file's width, and
the numbers arrive row by row, ready to be copied to where they belong.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.draws.dialect import Record
from unswitch.draws.numerals import MISSING
from unswitch.draws.text import opened

_BLOCK_BYTES = 4_000_000
_BUFFER_BYTES = 250_000  # holds several long lines
_ROW_END = -7.125e307  # stands for a line end, so that each row's width is checked at no cost


@dataclass(frozen=True)
class PlainRows:
    """Where a file's rows are: their line numbers, and the bytes at which they start and end."""

    path: Path
    columns: list[str]
    lines: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.lines)

    def part(self, rows: slice) -> PlainRows:
        return replace(self, lines=self.lines[rows], starts=self.starts[rows], ends=self.ends[rows])

    def blocks(self) -> Iterator[Array]:
        """Arrays (rows, columns), with one spare column at the end."""
        after_comment = self.starts[1:] != self.ends[:-1]
        is_full = np.diff(self.starts // _BLOCK_BYTES) > 0
        with opened(self.path, "rb") as file:
            for rows in np.split(np.arange(len(self)), np.flatnonzero(after_comment | is_full) + 1):
                file.seek(self.starts[rows[0]])
                yield self._parse(file.read(self.ends[rows[-1]] - self.starts[rows[0]]), rows)

    def _parse(self, text: bytes, rows: Array) -> Array:
        import polars as pl

        plain = text.replace(b"\r", b"") if b"\r" in text else text
        plain = plain.replace(b"\n", f",{_ROW_END},".encode())
        cells = pl.read_csv(
            plain,
            has_header=False,
            schema={"value": pl.Float64},
            eol_char=",",
            separator="\x1f",
            quote_char=None,
            ignore_errors=True,
            truncate_ragged_lines=True,
        )["value"]
        values, width = cells.to_numpy(), len(self.columns) + 1
        is_whole = len(values) == len(rows) * width and all(values[width - 1 :: width] == _ROW_END)
        if not is_whole:
            ends = np.flatnonzero(values == _ROW_END)
            row = np.argmax(np.diff(ends, prepend=-1) != width)
            raise InputError(
                f"{self.path}: line {self.lines[rows[row]]} does not have the table's "
                f"{width - 1} fields. Complete or remove that line."
            )
        typed = plain.decode(errors="replace").split(",") if cells.has_nulls() else []
        for position in cells.is_null().arg_true():
            if typed[position].strip() not in MISSING:
                row, column = divmod(position, width)
                raise InputError(
                    f"{self.path}: line {self.lines[rows[row]]} of column "
                    f"{self.columns[column]!r} holds {typed[position]!r}, not a number."
                )
        return values.reshape(len(rows), width)


class Scanned(NamedTuple):
    rows: PlainRows
    comments: list[Record]


def scan(path: Path) -> Scanned | None:
    """The rows and comments of a file that opens with a comment, and has a plain header.

    None for any other file. A last line without a line end is left out.
    """
    header, places, comments, end = b"", [], [], 0
    with (
        opened(path, "rb") as raw,
        io.BufferedReader(cast(io.RawIOBase, raw), _BUFFER_BYTES) as file,
    ):
        for number, line in enumerate(file, 1):
            start, end = end, end + len(line)
            if line.startswith(b"#"):
                comments.append((number, line.decode(errors="replace")))
            elif not comments or b'"' in line:
                return None
            elif line.isspace() or not line.endswith(b"\n"):
                continue
            elif not header:
                header = line
            else:
                places.append((number, start, end))
    columns = [name.strip() for name in header.decode(errors="replace").split(",")]
    is_plain = header.isascii() and not set(header) & set(b"[;\t")
    if not (places and is_plain and 1 < len(set(columns) - {""}) == len(columns)):
        return None
    return Scanned(PlainRows(path, columns, *np.array(places).T), comments)
