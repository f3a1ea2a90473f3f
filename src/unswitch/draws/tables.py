"""Read a text table as people save it. The one reader behind data files and tables of draws."""

from __future__ import annotations

import csv
import gzip
import io
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswitch.core.errors import Array, InputError
from unswitch.core.files import FORMULA_STARTS, PathLike
from unswitch.draws.dialect import COMMA_NUMBER, MISSING, Dialect, detect, fields


def read_lines(path: PathLike, encoding: str | None = None) -> list[str]:
    """The lines of a UTF-8 file, gzipped if its name says so. The last is empty if it is whole."""
    opener: Any = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            text = file.read()
    except UnicodeDecodeError:
        text = "\0"
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return text.split("\n")


def _names(dialect: Dialect, name: str) -> list[str]:
    if dialect.names is None:
        return [f"column{i + 1}" for i in range(dialect.width)]
    names = [
        n[1:] if n[:1] == "'" and n[1:].startswith(FORMULA_STARTS) else n for n in dialect.names
    ]
    for repeated, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named {repeated!r}. Rename them.")
    return [n or f"\0{i}" for i, n in enumerate(names)]


def parse_table(lines: list[str], name: str, decimal: str | None = None) -> pd.DataFrame:
    """A frame whose index is the line number. Empty lines, comments and row names are left out."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    numbers: list[int] = []
    for number, line in enumerate(lines, 1):
        text = line.lstrip(' \t,;|"\xa0')
        # Under the header, #DIV/0! and the like are values. pandas writes a lone NaN as "".
        comment = text[:1] == "#" and not (numbers and text[1:2].isalnum())
        if (text and not comment) or (numbers and line == '""'):
            numbers.append(number)
    if not numbers:
        raise InputError(f"{name} is empty.")
    rows = [lines[number - 1] for number in numbers]
    try:
        dialect = detect(rows, numbers, name, decimal)
        separator, names = dialect.separator, _names(dialect, name)
        rows, numbers = rows[dialect.first :], numbers[dialect.first :]
        for number, row in zip(numbers, rows, strict=True):
            if (
                separator != " "
                and row.count(separator) == len(names) - 1
                and not row.count('"') % 2
            ):
                continue
            if row.count('"') % 2 or len(fields(row, separator)) != len(names):
                raise InputError(
                    f"{name}: line {number} does not have the table's {len(names)} fields. "
                    "Complete or remove that line, and use one separator and one decimal mark "
                    "throughout."
                )
        frame = pd.read_csv(
            io.StringIO("\n".join(rows)),
            sep=r"\s+" if separator == " " else separator,
            names=names,
            index_col=False,
            decimal="." if separator == "," else dialect.decimal,
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        ).set_axis(pd.Index(numbers, name="line"))
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{name} is not a table: {error}") from None

    if separator == "," and dialect.decimal == ",":  # quoted decimal commas
        for column in frame.select_dtypes(exclude=["number", "bool"]):
            if frame[column].dropna().str.fullmatch(rf"{COMMA_NUMBER.pattern}|[-+]?\d+").all():
                frame[column] = frame[column].str.replace(",", ".").astype(float)
    unnamed = [n for n in names if n[0] == "\0"]
    for column in unnamed:
        values = frame[column]
        fractional = values.dtype.kind == "f" and (values % 1 != 0).any()
        row_names = column == names[0] and len(names) > 1 and not fractional
        if not (row_names or values.isna().all()):
            raise InputError(
                f"{name}: column {int(column[1:]) + 1} has values but no name. Name it."
            )
    return frame.drop(columns=unnamed)


def read_table(
    path: PathLike, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """`parse_table` on a file."""
    return parse_table(read_lines(path, encoding), str(path), decimal)


def numbers_of(column: pd.Series, source: str = "") -> Array:
    """A column as floats, with NaN where it is missing. Text is refused with its place."""
    if column.dtype.kind in "fiub":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    cells = column.astype(object)
    values = pd.to_numeric(cells, errors="coerce")
    text = (values.isna() & cells.notna()).to_numpy()
    if text.any() or values.dtype.kind == "c":
        commas = cells[text].astype(str).str.fullmatch(COMMA_NUMBER.pattern).to_numpy(bool)
        row = int(np.flatnonzero(text)[np.argmin(commas)]) if text.any() else 0
        raise InputError(
            f"{place(column, row, source)} holds {cells.iloc[row]!r}, which is not a number like "
            "the others. Correct it, or leave that column out."
        )
    return np.asarray(values.to_numpy(np.float64, na_value=np.nan))


def place(column: pd.Series, row: int, source: str = "") -> str:
    """Where a cell is, in the terms of the file or array that it came from."""
    where = (
        f"line {column.index[row]}" if column.index.name == "line" else f"row {column.index[row]}"
    )
    return f"{source + ': ' if source else ''}{where} of column {column.name!r}"
