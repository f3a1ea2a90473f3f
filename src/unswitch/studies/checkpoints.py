"""Finished chunks on disk, so that a run that is killed resumes where it was.

The folder holds design.json, with the format's version and all that determines the results, and
one .npz file of plain arrays for each chunk.
"""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from unswitch.core.errors import InputError, listing
from unswitch.core.files import PathLike, replacing
from unswitch.core.result import plain
from unswitch.studies.replicates import Replicates

FORMAT = 1


def stored_seed(folder: PathLike) -> int | None:
    """The seed of an earlier run, which a run that was given none takes over."""
    try:
        return int(json.loads(Path(folder, "design.json").read_text("utf-8"))["seed"])
    except (OSError, TypeError, ValueError, KeyError):
        return None


class Checkpoints:
    def __init__(self, folder: PathLike, design: dict[str, Any]) -> None:
        self.folder, design = Path(folder), plain(design) | {"format": FORMAT}
        record = self.folder / "design.json"
        try:
            self.folder.mkdir(exist_ok=True)
            stored = dict(json.loads(record.read_text("utf-8"))) if record.exists() else None
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot use {folder} for checkpoints ({error}). Choose another folder."
            ) from None
        if stored is None:
            if any(self.folder.glob("chunk_*.npz")):
                raise InputError(
                    f"{folder} holds results with no design.json. Choose another folder."
                )
            with replacing(record) as temporary:
                temporary.write_text(json.dumps(design, indent=1), "utf-8")
            stored = design
        if changed := [key for key in design if stored.get(key) != design[key]]:
            raise InputError(
                f"The checkpoints in {folder} are from a design with different {listing(changed)}. "
                "Restore that design, or delete the folder, or choose another."
            )

    def _path(self, cell: int, chunk: int) -> Path:
        return self.folder / f"chunk_{cell}_{chunk}.npz"

    def load(self, cell: int, chunk: int) -> tuple[Replicates, dict[int, str]] | None:
        """A finished chunk. One that is missing or damaged is None, and is simply run again."""
        try:
            with (
                self._path(cell, chunk).open("rb") as file,
                np.load(file, allow_pickle=False) as stored,
            ):
                messages = dict(
                    zip(stored["failed"].tolist(), stored["messages"].tolist(), strict=True)
                )
                return Replicates(*(stored[name] for name in Replicates._fields)), messages
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def store(self, cell: int, chunk: int, done: Replicates, messages: dict[int, str]) -> None:
        with replacing(self._path(cell, chunk)) as temporary:
            np.savez(
                temporary,
                **done._asdict(),
                failed=np.array(list(messages), np.int64),
                messages=np.array(list(messages.values()), str),
            )
