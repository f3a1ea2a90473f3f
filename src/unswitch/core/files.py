"""Write files whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from unswitch.core.errors import InputError
from unswitch.core.ownership import claim

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextlib.contextmanager
def _scratch(path: PathLike) -> Iterator[Path]:
    """A temporary path on the file system of `path`, or of the file that it links to."""
    try:
        parent = Path(os.path.realpath(path)).parent
        with tempfile.TemporaryDirectory(dir=parent, prefix=".unswitch-") as folder:
            yield Path(folder, Path(path).name)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """`path`, if a file can be written there and it is none of the inputs."""
    target = Path(path)
    exists = os.path.exists(target)
    if (exists and not target.is_file()) or not os.path.isdir(target.parent):
        raise InputError(f"Cannot write {target}: give a file name in a folder that exists.")
    if exists and any(os.path.exists(p) and target.samefile(p) for p in inputs):
        raise InputError(f"{target} is an input and is never overwritten. Choose another name.")
    if exists and not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {target}: it is read-only. Choose another name.")
    with _scratch(target) as trial:
        trial.write_bytes(b"\0")
    return target


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block finishes.

    A file that is replaced keeps its permissions, and a symbolic link still points to it.
    """
    target = Path(os.path.realpath(check_output(path)))
    with _scratch(path) as temporary:
        yield temporary
        if target.exists():
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):  # only a member may give a file to a group
                    os.chown(temporary, -1, target.stat().st_gid)
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    claim(target)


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
