"""How a text table is cut into records and fields. The csv module does the cutting."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import TypeVar

from unswitch.core.errors import AmbiguousError, InputError
from unswitch.draws.numerals import is_value, is_word

T = TypeVar("T")

NO_SEPARATOR = "\x1f"
PADDING = ' \t,;|"\xa0'  # a line of nothing else is empty
_QUOTED = re.compile(r'"[^"]*"')
_ONE_NUMBER = re.compile(r"[-+−]?\d+( \d{3})*(,\d+([eE][-+]?\d+)?)?|[-+−]?\d{1,3}([ ,]\d{3})*\.\d+")
_SAMPLED_CHARACTERS = 200_000  # enough to see the layout, and quick on lines of any length
_SAMPLED_LINES = 200


# The number of a row's first line, and its text. A million plain tuples cost little to collect.
Record = tuple[int, str]


def sample_size(line: str) -> int:
    """How many lines like this one to look at."""
    return min(max(_SAMPLED_CHARACTERS // (len(line) + 1), 5), _SAMPLED_LINES)


def later_half(items: Sequence[T], size: int) -> Sequence[T]:
    """Some items from the second half, where no title or header stands."""
    half = items[len(items) // 2 :]
    return half[:: max(len(half) // size, 1)]


def is_comment(line: str) -> bool:
    """A spreadsheet's #DIV/0! and a number such as #12 are values, not comments."""
    return "#" in line[:4] and re.match(r'\s*"?#(?!\d|N/A|[A-Z/0]+[!?])', line) is not None


def fields(text: str, separator: str) -> list[str]:
    """The fields of one record. A comma inside brackets, as in trans[1,2], separates nothing."""
    text = " ".join(text.split()) if separator == " " else text
    merged: list[str] = []
    for field in next(csv.reader([text], delimiter=separator, skipinitialspace=True), []):
        if merged and "[" in merged[-1] and "]" not in merged[-1] and "]" in text:
            merged[-1] += separator + field.strip()
        else:
            merged.append(field.strip())
    return merged


def _usual_mark(top: list[str], body: list[str]) -> str:
    """A mark that every line has equally often, or else one that most lines have."""
    usual = [mark for mark in "\t;|," if 2 * sum(mark in line for line in body) > len(body)]
    even = [mark for mark in usual if len({line.count(mark) for line in top + body}) == 1]
    mark = [*even, *usual, "," if any("," in line for line in body) else NO_SEPARATOR][0]
    if mark in (",", NO_SEPARATOR) and 2 * sum(map(_is_spaced, body)) > len(body):
        return " "
    widths = {len(line.split()) for line in body}
    measured = all(any("." in word and is_value(word) for word in line.split()) for line in body)
    named = len(widths) == 1 and 0 <= min(widths) - len(top[0].split()) <= 1 < min(widths)
    return " " if mark == NO_SEPARATOR and measured and named else mark


def find_separator(lines: list[str], name: str, decimal: str | None) -> str:
    """The mark between the fields of most lines."""
    filled = [
        line for line in lines if line.strip(PADDING) and not ("#" in line and is_comment(line))
    ]
    if not filled:
        raise InputError(f"{name} is empty.")
    size = sample_size(filled[-1])
    top, body = (
        [_QUOTED.sub("0.0", line).strip(" ") for line in part]
        for part in (filled[:size], later_half(filled, size))
    )
    mark = _usual_mark(top, body)

    # One column of 1,5 or 1 500 looks like two. The header tells, unless R left a name out.
    values = [line for line in body if any(map(is_value, line.split(mark)))]
    if mark not in " ," or not values or not all(map(_ONE_NUMBER.fullmatch, values)):
        return mark
    above = lines[: lines.index(filled[0])][-1:]  # a header may start with #
    head = [fields(line, mark) for line in above + filled[:size] if line.strip(PADDING)]
    header = next((row for row in reversed(head) if is_word(row[0] or row[-1])), None)
    firsts = [row[0] for row in head if is_value(row[0])]
    counted = firsts == [str(number + 1) for number in range(len(firsts))]
    if mark == " ":
        return NO_SEPARATOR if header and len(header) == 1 and not counted else mark
    if header and len(header) > 1:
        return mark
    if decimal is None and (header is None or counted):
        raise AmbiguousError(
            f"{name}: a line such as {values[0]!r} may be one number with a decimal comma, or two "
            "columns. Add a header that names every column, or give decimal=',' or decimal='.'."
        )
    return mark if decimal == "." and (header is None or counted) else NO_SEPARATOR


def _is_spaced(line: str) -> bool:
    """Whether a line is several numbers with nothing but spaces between them."""
    words = line.split()
    return len(words) > 1 and not any(is_word(word) or word[-1] == "," for word in words)


def records_of(lines: list[str], separator: str, name: str, first_line: int = 1) -> list[Record]:
    """Every line as a record, but for those that a quoted line break joins."""
    texts: list[str | None] = list(lines)
    for start in [start for start, line in enumerate(lines) if line.count('"') % 2]:
        if texts[start] is None or is_comment(lines[start]):
            continue
        rest = (lines[i] for i in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            next(reader)
        except csv.Error:
            raise InputError(
                f"{name}: the quotation mark on line {start + first_line} is never closed."
            ) from None
        span = slice(start, start + reader.line_num)
        texts[span] = ["\n".join(lines[span]), *[None] * (reader.line_num - 1)]
    return [(line, text) for line, text in enumerate(texts, first_line) if text is not None]
