"""Write files whole or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from unswitch.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """`path`, if a file can go there and it is none of the inputs."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: give a file name in a folder that exists.")
    if target.exists() and any(Path(p).exists() and target.samefile(p) for p in inputs):
        raise InputError(f"{target} is an input and is never overwritten. Choose another name.")
    return target


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block finishes."""
    target = check_output(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".unswitch-") as folder:
            yield Path(folder, target.name)
            os.replace(Path(folder, target.name), target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table in which no name or text can become a spreadsheet formula."""

    def as_text(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
        return f"'{cell}" if is_formula else cell

    safe = frame.rename(columns=as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(as_text)
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False)
