"""Workbooks and Parquet files, which pandas reads where its engines are installed."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator

import pandas as pd

from unswitch.core.errors import InputError, UnswitchWarning, listing
from unswitch.core.files import PathLike

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


@contextlib.contextmanager
def reading_as(path: PathLike, kind: str, engine: str) -> Iterator[None]:
    """Give one message for a file that needs a missing package, or that is damaged."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # engines remark on styles and conventions
            yield
    except (MemoryError, InputError):
        raise
    except ImportError:
        raise InputError(
            f"{path} is a {kind}, and reading one needs the package {engine}. Install that, or "
            "save the contents in another format."
        ) from None
    except Exception as error:  # engines report damage through many types
        reason = " ".join(str(error).split())
        raise InputError(f"{path} is not a whole {kind} ({reason}). Save it again.") from None


def read_parquet(path: PathLike) -> pd.DataFrame:
    """A Parquet file's table. The index that pandas may have stored stays the index."""
    with reading_as(path, "Parquet file", "pyarrow"):
        return pd.read_parquet(path)


def workbook_text(path: PathLike) -> str:
    """The first sheet that holds a table, as CSV with a line for each of its rows."""
    engine = {"xls": "xlrd", "ods": "odfpy"}.get(str(path)[-3:].lower(), "openpyxl")
    with reading_as(path, "spreadsheet workbook", engine):
        sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    tables = [title for title, sheet in sheets.items() if len(sheet) > 1]
    if not tables:
        raise InputError(f"{path} has no sheet with a table.")
    if len(tables) > 1:
        warnings.warn(
            f"{path}: read the sheet {tables[0]!r}, and not {listing(map(repr, tables[1:]))}. To "
            "read another, save it alone.",
            UnswitchWarning,
            stacklevel=2,
        )
    return str(sheets[tables[0]].to_csv(header=False, index=False, na_rep="#N/A"))
