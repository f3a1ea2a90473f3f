"""What stands around a table's values: titles, the header, notes and totals.

A line is judged by how it compares with the columns below it, so a table in words is read by
the same rules as one in numbers.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unswitch.core.errors import AmbiguousError, InputError
from unswitch.draws.dialect import Record, fields, later_half, sample_size
from unswitch.draws.numerals import MISSING, is_value, is_word

_TOTAL = re.compile(r"(grand |sub-? ?)?totals?( \(.*\))?:?|summe|gesamt|totale|totaal", re.I)
_SUMMARY = re.compile(
    r"(sum|mean|average|avg|median|sd|st(d|andard)?\.? ?dev\w*|min|max|count|n|all|overall):?", re.I
)
_MARKUP = ("sep=", "```")  # Excel's hint of the separator, and the fence of a pasted table
_YEARS = range(1800, 2201)
_REPEATS = 3  # a column holds answers, not names or remarks, if each occurs about this often


@dataclass(frozen=True)
class Layout:
    """A table's column names, if it has any, and its rows. "" names a column of row names."""

    names: list[str] | None
    width: int
    rows: list[Record]
    skipped: list[Record]
    sample: list[list[str]]


class _Body:
    """What a sample of rows says about each column."""

    def __init__(self, rows: list[list[str]], later: list[list[str]]) -> None:
        self.width = Counter(map(len, later)).most_common(1)[0][0]
        self.rows = [row for row in rows if len(row) == self.width]
        self.cells = [Counter(column) for column in zip(*self.rows, strict=True)]
        self.used = sum(
            any(c) for c in zip(*(r for r in later if len(r) == self.width), strict=True)
        )
        self.numeric = [
            2 * sum(map(is_value, column)) >= max(sum(c not in MISSING for c in column), 1)
            for column in zip(*self.rows, strict=True)
        ]

    def recurs(self, column: int, row: list[str]) -> bool:
        return self.cells[column][row[column]] > 1

    def is_extreme(self, column: int, row: list[str]) -> bool:
        """Whether a whole number lies beyond the whole parts of all others in its column."""
        starts = (re.match(r"-?\d+", other[column]) for other in self.rows if other is not row)
        others = [int(start[0]) for start in starts if start]
        return bool(others) and not min(others) <= int(row[column]) <= max(others)

    def strangers(self, row: list[str]) -> dict[int, bool]:
        """For each cell that can tell: is it a word among numbers, or alone among answers?"""
        return {
            column: is_word(cell) and not self.recurs(column, row)
            for column, cell in enumerate(row[: self.width])
            if cell not in MISSING
            and (self.numeric[column] or _REPEATS * len(self.cells[column]) <= len(self.rows))
        }

    def is_header_like(self, row: list[str]) -> bool:
        """Whether a row is unlike the others in every cell. One rare answer is not enough."""
        strange = self.strangers(row)
        return all(strange.values()) and (len(strange) > 1 or any(self.numeric[c] for c in strange))

    def is_remark(self, row: list[str]) -> bool:
        """Whether a row is one cell of words, in a table of several columns."""
        alone = is_word(row[0]) and not any(row[1:])
        return self.used > 1 and alone and not self.recurs(0, row)

    def is_rule(self, row: list[str]) -> bool:
        """Whether a row is nothing but dashes, as a row of units is for answers that have none."""
        dashes = [column for column, cell in enumerate(row[: self.width]) if cell]
        return all(set(row[c]) <= set("-:") and not self.recurs(c, row) for c in dashes)

    def fits(self, row: list[str]) -> bool:
        """Whether a row could name the columns. R gives its row names no name."""
        return len(row) >= self.width - 1 and not any(row[self.width :])


def _is_title(row: list[str], below: list[str], set_off: bool, body: _Body) -> bool:
    """A line with the table's own width is a title only if an empty line parts it from a header."""
    if not any(map(is_word, row)):
        return False
    if not body.fits(row) or body.is_remark(row) or row[0].startswith(_MARKUP):
        return True
    strange = body.strangers(below)
    over_header = body.is_header_like(below) or (set_off and strange and all(strange.values()))
    return bool(over_header) and (set_off or len(row) < body.width)


def _is_header(row: list[str], body: _Body, where: str) -> bool:
    if len(row) != body.width:
        return any(map(is_word, row))
    strange = body.strangers(row)
    numbers = [column for column, cell in enumerate(row) if body.numeric[column] and is_value(cell)]
    words = [column for column, found in strange.items() if found and body.numeric[column]]
    doubt = AmbiguousError(
        f"{where} ({', '.join(row[:4])}) may be values or column names. Put a line of names in "
        "words first, each unlike the values below it."
    )
    if not any(body.numeric):
        filled = [column for column, cell in enumerate(row) if cell]
        if 2 * sum(body.recurs(column, row) for column in filled) <= len(filled):
            return True
        if len({row[column] for column in filled}) == len(filled):
            raise doubt
        return False
    if all(is_word(cell) for cell, numeric in zip(row, body.numeric, strict=True) if numeric):
        return True
    whole = all(row[column].isdecimal() for column in numbers)
    if words:
        if not whole and len(numbers) >= len(words):
            raise doubt
        return True
    if not numbers or not whole:
        return not numbers and any(strange.values())

    # Whole numbers may be years, the numbers of items, or the 0, 1, 2 that pandas gives an array.
    values = [int(row[column]) for column in numbers]
    in_order = bool((np.diff(values) == 1).all())
    fractions = all(
        2 * sum(count for cell, count in body.cells[column].items() if not cell.isdecimal())
        >= len(body.rows)
        and not body.recurs(column, row)
        for column in numbers
    )
    if in_order and body.width > 1 and (not row[0] or (values[0] == 0 and fractions)):
        return True
    rising = len(values) > 1 and bool((np.diff(values) > 0).all())
    unseen = not any(body.recurs(column, row) for column in numbers)
    extreme = sum(body.is_extreme(column, row) for column in numbers)
    if (
        any(strange.values())
        or (len(values) > 1 and in_order and (len(values) > 2 or values[0] < 2 or unseen))
        or (fractions and (rising or values == [0]))
        or (rising and 2 * extreme >= len(values))
        or (extreme == len(values) and all(value in _YEARS for value in values))
    ):
        raise doubt
    return False


def find_layout(records: list[Record], comments: list[Record], separator: str, name: str) -> Layout:
    """The layout of a table's `records`, none of which is empty or a comment."""
    size = sample_size(records[-1][1])
    later = later_half(records, size)
    cut = {line: fields(text, separator) for line, text in [*records[:size], *later]}
    head = [cut[line] for line, _ in records[:size]]
    body = _Body(list(cut.values()), [cut[line] for line, _ in later])
    lines = [line for line, _ in records]

    def gap_above(position: int) -> bool:
        line, text = records[position - 1]
        return lines[position] > line + text.count("\n") + 1

    first = 0
    while first + 1 < len(head) and _is_title(
        head[first], head[first + 1], gap_above(first + 1), body
    ):
        first += 1
    skipped, names = records[:first], None
    # With no other header in sight, the last "title" is a header that lacks some names.
    above = head[first - 1] if first and not gap_above(first) else []
    may_name = above and (body.fits(above) or any(above[1:])) and not above[0].startswith(_MARKUP)
    commented = [text for line, text in comments if line == lines[first] - 1]
    under_hash = fields(commented[0].replace("#", "", 1), separator) if commented else []
    if (
        len(under_hash) == body.width
        and all(is_word(cell) for cell in under_hash if cell)
        and 2 * sum((strange := body.strangers(head[first])).values()) < len(strange)
    ):
        names = under_hash  # as NumPy's savetxt writes a header
    elif (any(map(is_word, head[first])) or not may_name) and _is_header(
        head[first], body, f"{name}: line {lines[first]}"
    ):
        names, first = head[first], first + 1
    elif may_name:
        names, skipped = above, skipped[:-1]

    if names is not None:
        names = _one_for_each_column(names, body, name)
        if first < len(head) and (body.is_header_like(head[first]) or body.is_rule(head[first])):
            column = next(column for column, cell in enumerate(head[first]) if cell)
            raise AmbiguousError(
                f"{name}: line {lines[first]} of column {names[column]!r} holds "
                f"{head[first][column]!r}, unlike the rows below. Correct or remove that line, or "
                "if the line above it is a title, put an empty line between them."
            )

    last = len(records)
    while last > first + 1:
        row = fields(records[last - 1][1], separator)
        words = is_word(row[0]) and (len(row) != body.width or body.is_header_like(row))
        if not (body.is_remark(row) or row == ["```"] or (words and gap_above(last - 1))):
            break
        last -= 1
    if first == last:
        raise InputError(f"{name} has a header but no rows.")
    sample = [row for line, row in cut.items() if line >= lines[first]]
    return Layout(names, body.width, records[first:last], skipped + records[last:], sample)


def _one_for_each_column(names: list[str], body: _Body, source: str) -> list[str]:
    row_names_differ = max(body.cells[0].values()) == 1 or set(body.cells[-1]) == {""}
    if not body.fits(names) or (len(names) < body.width and not row_names_differ):
        raise InputError(
            f"{source}: the header has {len(names)} names, and most lines have {body.width} "
            "fields. Name every column, and use one separator and one decimal mark throughout."
        )
    if len(names) >= body.width:
        return names[: body.width]
    if set(body.cells[-1]) == {""}:
        return [*names, ""]
    return ["", *names]


def summary_lines(table: pd.DataFrame, name: str) -> list[int]:
    """The lines that hold a total, and the last ones if they hold a mean or the like."""
    labels: dict[int, str] = {}
    for _, column in table.select_dtypes(exclude=["number", "bool"]).items():
        counts = column.value_counts()
        rare = counts.index[(counts == 1) | counts.index.str.lower().str.startswith("sub")]
        found = [cell for cell in rare if _TOTAL.fullmatch(cell) or _SUMMARY.fullmatch(cell)]
        labels |= column[column.isin(found)].to_dict()
    lines, end = [], len(table) - 1
    for line in sorted(labels, reverse=True):
        cells = [str(cell) for cell in table.loc[line].dropna()]
        is_last = line == table.index[end]
        numbers = len(cells) > 1 and sum(map(is_word, cells)) == 1
        if numbers and (is_last or _TOTAL.fullmatch(labels[line])):
            lines.append(line)
            end -= is_last
    if not lines:
        _refuse_bare_total(table, name)
    return lines


def _refuse_bare_total(table: pd.DataFrame, name: str) -> None:
    """Refuse a last row whose every number is the sum of those above it."""
    last = table.iloc[-1:].select_dtypes("number").dropna(axis=1)
    if last.empty:
        return
    for column, total in last.iloc[0].items():
        above = table[column].iloc[:-1]
        # Among a few small counts, a sum arises by chance. A saved sum may have been rounded.
        if (above.abs() > 0).sum() < 8 or not abs(total) > 2 * above.abs().max():
            return
        if not np.isclose(total, above.sum(), rtol=1e-4):
            return
    raise AmbiguousError(
        f"{name}: line {table.index[-1]} is the sum of the lines above it. Remove it if it is a "
        "total, or move it up if it is an observation."
    )
