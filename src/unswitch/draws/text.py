"""The text of a file: one call to decode it, and a plain name for what is not text."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from unswitch.core.errors import InputError
from unswitch.core.files import PathLike

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OTHER_FORMATS = {
    ".dta": "a Stata file",
    ".feather": "a Feather file",
    ".json": "a JSON file",
    ".mat": "a MATLAB file",
    ".nc": "a netCDF file",
    ".npy": "a NumPy file",
    ".npz": "a NumPy file",
    ".pkl": "a pickle",
    ".rda": "an R file",
    ".rdata": "an R file",
    ".rds": "an R file",
    ".sas7bdat": "a SAS file",
    ".sav": "an SPSS file",
    ".zip": "a zip archive",
}


@contextlib.contextmanager
def opened(path: PathLike, mode: str, **options: Any) -> Iterator[IO[Any]]:
    """An open file, which is compressed if its name says so."""
    try:
        with _OPENERS.get(Path(path).suffix.lower(), open)(path, mode, **options) as file:
            yield file
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if "w" in mode:
            raise
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """A file's text, with its line ends and byte-order mark as they are."""
    if kind := _OTHER_FORMATS.get(Path(path).suffix.lower()):
        raise InputError(f"{path} is {kind}, not a table in text. Save the table as CSV.")
    try:
        with opened(path, "rt", encoding=encoding or "utf-8", newline="") as file:
            text: str = file.read()
    except UnicodeError:
        text = "\0"
    except (LookupError, TypeError):
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252 or utf-16.") from None
    if "\0" in text:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or give its encoding: "
            "Excel on Windows writes encoding='cp1252', and 'Unicode text' is encoding='utf-16'."
        )
    return text


def lines_of(text: str) -> list[str]:
    """The lines of a text. The last is empty if the text ends with a line end."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_lines(path: PathLike, encoding: str | None = None) -> list[str]:
    """`lines_of` a file."""
    return lines_of(read_text(path, encoding))
