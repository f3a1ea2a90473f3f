"""Work out how a text table was written: separator, header row and decimal mark."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass

from unswitch.core.errors import AmbiguousError, InputError

MISSING = ("", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "NULL", "null", "#N/A")
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
NO_SEPARATOR = "\x1f"
_VALUE = re.compile(r"[-+<>~−]?\s*([.,]?\d[\d.,\s]*([eE][-+]?\d+)?|inf)\W*", re.IGNORECASE)
_NO_VALUE = re.compile(r"missing|none|unknown|n\.?d\.?|[-.?]+|#.*[!?]", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_QUOTED = re.compile(r'"[^"]*"')
_SAMPLE = 60


@dataclass(frozen=True)
class Dialect:
    """How to parse a table. `first` is the position of its first row of values."""

    separator: str
    decimal: str
    first: int
    names: list[str] | None  # "" stands for a column of row names
    width: int


def fields(line: str, separator: str) -> list[str]:
    """The fields of one line. A comma inside brackets, as in trans[1,2], separates nothing."""
    line = " ".join(line.split()) if separator == " " else line
    merged: list[str] = []
    for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), []):
        if merged and merged[-1].count("[") > merged[-1].count("]"):
            merged[-1] += separator + field.strip()
        else:
            merged.append(field.strip())
    return merged


def _separator(body: list[str]) -> str:
    bare = [_QUOTED.sub("q", line).strip(" ") for line in body]
    for mark in "\t;|":
        if 2 * sum(mark in line for line in bare) > len(bare):
            return mark
    if all(re.search(r"[^,\s] +[^,\s]", line) for line in bare) and all(
        _VALUE.fullmatch(word) or word == "q" or word in MISSING
        for line in bare
        for word in line.split()
    ):
        return " "
    return "," if any("," in line for line in bare) else NO_SEPARATOR


def _has_value(row: list[str]) -> bool:
    blank = all(field in MISSING or _NO_VALUE.fullmatch(field) for field in row)
    return blank or any(_VALUE.fullmatch(field) for field in row)


def _counted(rows: list[list[str]]) -> bool:
    """Whether the rows of values start with 1, 2, 3 and so on, as R's row names do."""
    return all(row[0] == str(i) for i, row in enumerate(filter(_has_value, rows), 1))


def _header(rows: list[list[str]], numbers: list[int], width: int, name: str) -> int | None:
    """The position of the header among the first rows, after any titles."""

    used = len({i for row in rows[len(rows) // 2 :] for i, field in enumerate(row) if field})

    def full(row: list[str]) -> bool:
        filled = sum(map(bool, row))
        if filled == 1 and used == 2:  # a title, unless the other column holds row names
            return not row[0] or (len(row) == 1 and _counted(rows))
        return filled >= max(used - 1, 1)

    texts: list[int] = []
    for position, row in enumerate(rows):
        if _has_value(row) and any(row) and len(row) >= width - 1 and (texts or full(row)):
            break
        if full(row) and not _has_value(row):
            texts.append(position)
    else:  # no numbers at all: the answers are words
        return next((p for p in texts if len(rows[p]) >= width), texts[0] if texts else None)
    if len(texts) > 1:
        above, header = texts[-2:]
        spaced = numbers[header] > numbers[above] + 1 or any(" " in f for f in rows[above])
        titled = spaced or len(rows[above]) < len(rows[header]) or rows[above][0].startswith("sep=")
        if not titled or rows[header][0][:1].isdigit():
            raise AmbiguousError(
                f"{name}: line {numbers[header]} holds the text {rows[header][0]!r}, under what "
                f"looks like a header on line {numbers[above]}. Correct the value, or if the "
                "upper line is a title, put an empty line under it."
            )
    return texts[-1] if texts else None


def detect(lines: list[str], numbers: list[int], name: str, decimal: str | None) -> Dialect:
    """The dialect of a table's non-empty `lines`, which stand at the line `numbers` of a file."""
    tail = lines[len(lines) // 2 :]
    body = tail[:: max(len(tail) // _SAMPLE, 1)]
    separator = _separator(body)
    widths = Counter(len(fields(line, separator)) for line in body)
    width = widths.most_common(1)[0][0]
    rows = [fields(line, separator) for line in lines[:_SAMPLE]]

    # One column with decimal commas looks like two columns of whole numbers.
    whole_or_comma = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
    if separator == "," and all(whole_or_comma.fullmatch(b.strip()) or b in MISSING for b in body):
        above = next((row for row in reversed(rows) if not _has_value(row)), None)
        if decimal is None and (above is None or (len(above) == 1 and _counted(rows))):
            raise AmbiguousError(
                f"{name}: a line such as {body[0].strip()!r} may be one number with a decimal "
                "comma, or two columns. Add a header that names every column, or give decimal= "
                "(--decimal) as ',' or '.'."
            )
        if (above is None or len(above) == 1) and decimal != ".":
            separator, width = NO_SEPARATOR, 1
            rows = [fields(line, separator) for line in lines[:_SAMPLE]]

    header = _header(rows, numbers, width, name)
    first = next((p for p, row in enumerate(rows) if _has_value(row)), 0)
    # pandas names the columns of an array 0, 1, 2
    has_index = not rows[first][0]
    numbered = rows[first][has_index:] == [str(i) for i in range(width - has_index)]
    if header is None and numbered and (has_index or any("." in line for line in body)):
        if width == 1:
            raise AmbiguousError(
                f"{name}: the 0 on line {numbers[first]} may be a value or a column name. "
                "Put a name in words on the first line."
            )
        header = first
    elif header is None and numbered and width > 2:
        raise AmbiguousError(
            f"{name}: line {numbers[first]} may be values or column names. Give names in words."
        )
    names = None if header is None else rows[header]
    if names is not None and len(names) == width - 1:  # R names no row names
        trailing = not any(row[-1] for row in rows[first:])
        names = [*names, ""] if trailing else ["", *names]
    first = first if header is None else header + 1
    if first == len(lines):
        raise InputError(f"{name} has a header but no rows.")

    if decimal is None:
        sample = lines[first : first + _SAMPLE] + body[1:]
        commas = [
            f for line in sample for f in fields(line, separator) if COMMA_NUMBER.fullmatch(f)
        ]
        if commas and separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
            raise AmbiguousError(
                f"{name}: the comma in {commas[0]!r} may mark decimals or thousands. Give "
                "decimal=',' (--decimal ,) for decimals, or save the file without separators "
                "of thousands."
            )
        decimal = "," if commas else "."
    return Dialect(separator, decimal, first, names, len(names) if names else width)
