"""Large files of nothing but numbers and commas, which Polars reads a block at a time.

A block goes to Polars as one long column. Its speed then does not depend on the file's width, and
the numbers arrive row by row, ready to be copied to where they belong.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.draws.dialect import Record, fields
from unswitch.draws.numerals import MISSING
from unswitch.draws.text import opened

_BLOCK_BYTES = 4_000_000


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
        after_comment = self.starts[1:] != self.ends[:-1]
        is_full = np.diff(self.starts // _BLOCK_BYTES) > 0
        with opened(self.path, "rb") as file:
            for rows in np.split(np.arange(len(self)), np.flatnonzero(after_comment | is_full) + 1):
                file.seek(self.starts[rows[0]])
                yield self._parse(file.read(self.ends[rows[-1]] - self.starts[rows[0]]), rows)

    def _parse(self, text: bytes, rows: Array) -> Array:
        import polars as pl

        text = (text.replace(b"\r", b"") if b"\r" in text else text).replace(b"\n", b",")
        cells = pl.read_csv(
            text,
            has_header=False,
            schema={"value": pl.Float64},
            eol_char=",",
            separator="\x1f",
            quote_char=None,
            ignore_errors=True,
            truncate_ragged_lines=True,
        )["value"]
        if len(cells) != len(rows) * len(self.columns):
            raise InputError(f"{self.path} changed while it was being read. Try again.")
        if cells.has_nulls():
            typed = text.decode(errors="replace").split(",")
            for position in cells.is_null().arg_true():
                if typed[position].strip() not in MISSING:
                    row, column = divmod(position, len(self.columns))
                    raise InputError(
                        f"{self.path}: line {self.lines[rows[row]]} of column "
                        f"{self.columns[column]!r} holds {typed[position]!r}, not a number."
                    )
        return cells.to_numpy().reshape(len(rows), -1)


class Scanned(NamedTuple):
    rows: PlainRows
    comments: list[Record]


def scan(path: Path) -> Scanned | None:
    """The rows and comments of a file that opens with a comment, then a header, then whole rows.

    None for any other file. A last line without a line end is left out.
    """
    header, places, comments, end = b"", [], [], 0
    with opened(path, "rb") as file:
        for number, line in enumerate(file, 1):
            start, end = end, end + len(line)
            if line.startswith(b"#"):
                comments.append(Record(number, line.decode(errors="replace")))
            elif not comments or b'"' in line:
                return None
            elif line.isspace() or not line.endswith(b"\n"):
                continue
            elif not header:
                header, commas = line, line.count(b",")
            elif line.count(b",") == commas:
                places.append((number, start, end))
            else:
                return None
    columns = fields(header.decode(errors="replace").strip(), ",")
    if not (places and header.isascii() and 1 < len(set(columns) - {""}) == commas + 1):
        return None
    return Scanned(PlainRows(path, columns, *np.array(places).T), comments)
