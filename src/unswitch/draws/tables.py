"""Read a table as people save it. The one reader behind data, estimates and tables of draws."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from unswitch.core.errors import InputError, UnswitchWarning, listing
from unswitch.core.files import FORMULA_STARTS, PathLike
from unswitch.draws.binary_tables import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    read_parquet,
    workbook_text,
)
from unswitch.draws.dialect import (
    PADDING,
    Record,
    fields,
    find_separator,
    is_comment,
    records_of,
    sample_size,
)
from unswitch.draws.margins import Layout, find_layout, summary_lines
from unswitch.draws.numerals import MISSING, decimal_mark, spelled_numbers
from unswitch.draws.text import lines_of, read_text

_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and readr name one
# Before 3.1, pandas by default rounds the last digits of a number.
_EXACT = (
    {}
    if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    else {"float_precision": "round_trip"}
)


@dataclass(frozen=True)
class Parsed:
    """A table whose index is the line number, and how its text was written."""

    table: pd.DataFrame
    separator: str
    decimal: str
    positions: dict[str, int]  # each column's place among a record's fields
    row_names: pd.Index | None = None  # the first column, if it has values and no name


def _names(layout: Layout, name: str) -> list[str]:
    """The columns' names, with "" for those that have none."""
    if layout.names is None:
        used = layout.width - (not any(row[-1] for row in layout.sample))
        return [f"column{i + 1}" if i < used else "" for i in range(layout.width)]
    names = [
        _tidy(n[1:] if n[:1] == "'" and n[1:].startswith(FORMULA_STARTS) else n)
        for n in layout.names
    ]
    for repeated, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named {repeated!r}. Rename them.")
    return names


def _tidy(cell: str) -> str:
    """Text without the differences that nobody can see: spaces, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _check_rows(rows: list[Record], layout: Layout, separator: str, name: str) -> None:
    header = layout.names and separator.join(layout.names)
    marks = -1 if separator == " " else layout.width - 1
    for line, text in rows:
        if text.count(separator) == marks and '"' not in text and text != header:
            continue
        cells = fields(text, separator)
        if len(cells) < layout.width or any(cells[layout.width :]):
            raise InputError(
                f"{name}: line {line} does not have the table's {layout.width} fields. Complete "
                "or remove that line, and use one separator and one decimal mark throughout."
            )
        if layout.width > 1 and cells == layout.names:
            raise InputError(f"{name}: line {line} repeats the header. Give one table in a file.")


def _by_kind(records: list[Record]) -> tuple[list[Record], list[Record], list[Record]]:
    """The rows, the comments and the empty lines. Under the header, #ff0000 is a value."""
    filled: list[Record] = []
    comments, empty = [], []
    for record in records:
        text = record[1].lstrip(PADDING)
        if not text:
            empty.append(record)
        elif text[0] == "#" and is_comment(record[1]) and not (filled and text[1:2].isalnum()):
            comments.append(record)
        else:
            filled.append(record)
    return filled, comments, empty


def _telling_cells(layout: Layout, separator: str) -> list[str]:
    """Cells that may show the decimal mark: a sample, and the first rows that have any mark."""
    rare = '"' if separator == "," else ","
    marked = (text for _, text in layout.rows if "." in text or rare in text)
    first = itertools.islice(marked, sample_size(layout.rows[0][1]))
    return [cell for row in layout.sample + [fields(t, separator) for t in first] for cell in row]


def _parse(rows: list[Record], width: int, separator: str, decimal: str) -> pd.DataFrame:
    return pd.read_csv(
        io.StringIO("".join(f"{text}\n" for _, text in rows)),
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        usecols=range(width),
        index_col=False,
        decimal=decimal,
        na_values=MISSING,
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT,
    ).set_axis(pd.Index([line for line, _ in rows], name="line"))


def _text_columns(frame: pd.DataFrame) -> list[int]:
    return list(frame.select_dtypes(exclude=["number", "bool"]).columns)


def _named_columns(frame: pd.DataFrame, names: list[str], source: str) -> list[int]:
    """Columns without a name must be empty, or be the row names at either edge."""
    named = [i for i, name in enumerate(names) if name and not _SAVED_INDEX.fullmatch(name)]
    if not named:
        raise InputError(f"{source} has no column with a name. Name them on the first line.")
    for position in sorted(set(range(len(names))) - set(named)):
        values = frame[position].dropna()
        fractional = values.dtype.kind == "f" and (values % 1 != 0).any()
        row_names = position < named[0] or (position > named[-1] and values.is_unique)
        if len(values) and (fractional or not row_names):
            raise InputError(f"{source}: column {position + 1} has values but no name. Name it.")
    return named


def parse_lines(
    lines: list[str], name: str, decimal: str | None = None, first_line: int = 1
) -> Parsed:
    """Parse a table, and warn of the lines that are left out as titles, notes or totals."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        separator = find_separator(lines, name, decimal)
        filled, comments, empty = _by_kind(records_of(lines, separator, name, first_line))
        if not filled:
            raise InputError(f"{name} is empty.")
        layout = find_layout(filled, comments, separator, name)
        rows, names = layout.rows, _names(layout, name)
        _check_rows(rows, layout, separator, name)
        within = range(rows[0][0], rows[-1][0])
        left_out = comments if layout.width == 1 else comments + empty
        skipped = layout.skipped + [
            (n, text) for n, text in left_out if n in within and text.strip()
        ]
        if layout.width == 1:
            header, _ = filled[max(filled.index(rows[0]) - 1, 0)]
            rows = _with_empty_cells(rows, empty, header)
        mark = decimal or decimal_mark(_telling_cells(layout, separator), separator, name)
        frame = _parse(rows, layout.width, separator, mark)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{name} is not a table: {error}") from None

    for position in _text_columns(frame):
        column = frame[position]
        tidied = {cell: _tidy(str(cell)) for cell in column.dropna().unique()}
        frame[position] = column.map({c: t for c, t in tidied.items() if t not in MISSING})
    totals = summary_lines(frame, name)
    frame = frame.drop(index=totals)
    for position in _text_columns(frame):
        frame[position] = spelled_numbers(frame[position], mark, stated=decimal is not None)
    kept = _named_columns(frame, names, name)
    table = frame[kept].set_axis([names[position] for position in kept], axis=1)
    table.attrs["decimal"] = mark
    if (
        layout.width == 1
        and table.dtypes.iloc[0].kind not in "fiu"
        and len(rows) > len(layout.rows)
    ):
        warnings.warn(f"{name}: empty lines are read as missing answers.", UnswitchWarning, 2)
    if skipped := sorted(skipped + [(line, lines[line - first_line]) for line in totals]):
        shown = listing((f"line {line} ({text[:40]!r})" for line, text in skipped), 4)
        warnings.warn(f"{name}: skipped {shown}, as no part of the table.", UnswitchWarning, 2)
    row_names = pd.Index(frame[0]) if 0 not in kept and frame[0].notna().all() else None
    positions = {names[position]: position for position in kept}
    return Parsed(table, separator, mark, positions, row_names)


def _with_empty_cells(rows: list[Record], empty: list[Record], above: int) -> list[Record]:
    """In a single column an empty line is a missing value, unless the file is double-spaced."""
    start, end = rows[0][0], rows[-1][0]
    cells = [(line, "") for line, _ in empty if above < line < end]
    double_spaced = len(rows) > 2 and all(line == start + 2 * i for i, (line, _) in enumerate(rows))
    return rows if double_spaced or not cells else sorted(rows + cells)


def read_table(
    path: PathLike, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A table from text, a workbook or Parquet, without its row names."""
    return read_named_table(path, decimal, encoding)[0]


def read_named_table(
    path: PathLike, decimal: str | None = None, encoding: str | None = None
) -> tuple[pd.DataFrame, pd.Index]:
    """`read_table`, and the row names, or else the rows' positions from 0."""
    if Path(path).suffix.lower() in PARQUET_SUFFIXES:
        refuse_text_options(f"{path}, which is not text", decimal, encoding)
        frame = read_parquet(path)
        return frame, frame.index
    parsed = parse_lines(lines_of(table_text(path, encoding)), str(path), decimal)
    names = pd.RangeIndex(len(parsed.table)) if parsed.row_names is None else parsed.row_names
    return parsed.table, names


def table_text(path: PathLike, encoding: str | None) -> str:
    """A file's text, or as CSV the table in a workbook or a Parquet file."""
    suffix = Path(path).suffix.lower()
    if suffix not in PARQUET_SUFFIXES + WORKBOOK_SUFFIXES:
        return read_text(path, encoding)
    refuse_text_options(f"{path}, which is not text", None, encoding)
    if suffix in WORKBOOK_SUFFIXES:
        return workbook_text(path)
    frame = read_parquet(path)
    return str(frame.to_csv(index=not isinstance(frame.index, pd.RangeIndex)))


def as_frame(table: object) -> pd.DataFrame | None:
    """A frame of pandas or Polars as one of pandas, and None for anything else."""
    if type(table).__name__ == "DataFrame" and hasattr(table, "get_columns"):
        return pd.DataFrame({column.name: column.to_numpy() for column in table.get_columns()})
    return table if isinstance(table, pd.DataFrame) else None


def refuse_text_options(what: str, decimal: str | None, encoding: str | None) -> None:
    """Refuse the options of text files where there is none."""
    for option, value in (("decimal", decimal), ("encoding", encoding)):
        if value is not None:
            raise InputError(f"{option}={value!r} does not apply to {what}. Leave it out.")
