"""A table that can be written back with some numbers changed, and all else as it was typed."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unswitch.core.files import PathLike, replacing
from unswitch.draws.dialect import fields, records_of
from unswitch.draws.tables import Parsed, parse_lines, table_text
from unswitch.draws.text import lines_of, opened


@dataclass(frozen=True)
class Sheet:
    """A file's table, with the text that it came from."""

    text: str
    encoding: str
    parsed: Parsed

    @property
    def table(self) -> pd.DataFrame:
        """The table, whose index is the line number."""
        return self.parsed.table

    @property
    def row_names(self) -> list[str] | None:
        """The first column as it was typed, if it has no name."""
        if 0 in self.parsed.positions.values():
            return None
        separator = self.parsed.separator
        texts = dict(records_of(lines_of(self.text), separator, ""))
        return [fields(texts[line], separator)[0] for line in self.table.index]

    def write(self, path: PathLike, new: pd.DataFrame) -> None:
        """Write the text with the cells in which `new`, a frame like `table`, differs from it.

        A value that only moved within its row keeps its spelling.
        """
        old = self.table
        changed = [name for name in old.columns if not old[name].equals(new[name])]
        before, after = (frame[changed].to_numpy(object, na_value=None) for frame in (old, new))
        differs = before != after
        positions = np.array([self.parsed.positions[name] for name in changed], int)
        mark = "\ufeff" * self.text.startswith("\ufeff")
        pieces = re.split(r"(\r\n|\r|\n)", self.text.removeprefix(mark))
        records = records_of(pieces[::2], self.parsed.separator, "")
        spans = {line: 2 * text.count("\n") + 1 for line, text in records}
        for row in np.flatnonzero(differs.any(axis=1)):
            start, count = 2 * (old.index[row] - 1), spans[old.index[row]]
            text, at = "".join(pieces[start : start + count]), differs[row]
            text = self._edited(text, positions[at], before[row, at], after[row, at])
            pieces[start : start + count] = [text] + [""] * (count - 1)
        with (
            replacing(path) as temporary,
            opened(temporary, "wt", encoding=self.encoding, newline="") as file,
        ):
            file.write(mark + "".join(pieces))

    def _edited(
        self, text: str, positions: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> str:
        """One record with new values at some positions."""
        separator, decimal = self.parsed.separator, self.parsed.decimal
        quoted = r'"(?:[^"]|"")*"'
        pattern = (
            rf"(\s*)({quoted}|\S+)"
            if separator == " "
            else rf"((?:^|[{separator}]) *)((?:{quoted})?[^{separator}]*)"
        )
        # A leading space keeps an empty first field from being matched at no width.
        cells = [list(found.groups()) for found in re.finditer(pattern, " " + text)]
        spellings: dict[object, list[str]] = {}
        for position, value in zip(positions, before.tolist(), strict=True):
            spellings.setdefault(value, []).append(cells[position][1])
        for position, value in zip(positions, after.tolist(), strict=True):
            written = "NA" if value is None else str(value).replace(".", decimal)
            written = f'"{written}"' if separator in written else written
            cells[position][1] = (spellings.get(value) or [written]).pop(0)
        return "".join(part for cell in cells for part in cell)[1:]


def read_sheet(path: PathLike, decimal: str | None = None, encoding: str | None = None) -> Sheet:
    """A table to change and write back. A workbook or a Parquet file is written back as CSV."""
    text = table_text(path, encoding)
    return Sheet(text, encoding or "utf-8", parse_lines(lines_of(text), str(path), decimal))
