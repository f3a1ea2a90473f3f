"""Finished chunks on disk, so that a run that is killed resumes where it was.

The folder holds design.json, with the format's version and the arguments that determine the
results, and one .npz file of plain arrays for each chunk. Nothing is written before a chunk is.
"""

from __future__ import annotations

import contextlib
import json
import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array, InputError, listing
from unswitch.core.files import PathLike, check_output, replacing
from unswitch.core.result import plain

FORMAT = 2
_RECORD, _CHUNKS = "design.json", "chunk_*_*.npz"
_ROUNDING = 1e-8  # relative; a number that is computed again may differ by this much


class Chunk(NamedTuple):
    """Arrays with a row for each replicate, and the error of each replicate that failed."""

    arrays: dict[str, Array]
    messages: dict[int, str]

    def begins_with(self, other: Chunk) -> bool:
        return self.arrays.keys() == other.arrays.keys() and all(
            self.arrays[name].shape[1:] == new.shape[1:]
            and np.allclose(self.arrays[name][: len(new)], new, _ROUNDING, 0, equal_nan=True)
            for name, new in other.arrays.items()
        )


def stored_seed(folder: PathLike) -> int | None:
    """The seed of an earlier run, which a run that was given none takes over."""
    try:
        return int(json.loads(Path(folder, _RECORD).read_text("utf-8"))["seed"])
    except (OSError, TypeError, ValueError, KeyError):
        return None


def discard(folder: PathLike) -> None:
    """Delete the checkpoints in a folder, and the folder if they were all that it held."""
    for path in (*Path(folder).glob(_CHUNKS), Path(folder, _RECORD)):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        Path(folder).rmdir()


class Checkpoints:
    """A folder that is new, or holds the work of the same design."""

    def __init__(self, folder: PathLike, design: Mapping[str, object]) -> None:
        self.folder, self.design = Path(folder), plain(design) | {"format": FORMAT}
        self.lock = threading.Lock()
        record = self.folder / _RECORD
        try:
            check_output(record if self.folder.exists() else self.folder)
            stored = dict(json.loads(record.read_text("utf-8"))) if record.exists() else None
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"Cannot use {folder} for checkpoints ({error}). Choose another folder."
            ) from None
        self.resumed = self.recorded = any(self.folder.glob(_CHUNKS))
        if stored is not None and not {"format", "seed", "truth"} <= stored.keys():
            raise InputError(f"{record} is not unswitch's. Choose another folder for checkpoints.")
        if not self.resumed:
            return
        if stored is None:
            raise InputError(f"{folder} holds results with no {_RECORD}. Choose another folder.")
        if any(stored.get(key) != self.design[key] for key in ("format", "version")):
            raise InputError(
                f"The checkpoints in {folder} are from unswitch {stored.get('version')}, whose "
                "numbers differ. Finish with that release, or delete the folder, or choose another."
            )
        if changed := [key for key in self.design if stored.get(key) != self.design[key]]:
            raise self.refusal(f"a design with different {listing(changed)}")

    def refusal(self, source: str) -> InputError:
        return InputError(
            f"The checkpoints in {self.folder} are from {source}. Restore that design, or delete "
            "the folder, or choose another."
        )

    def _path(self, cell: int, chunk: int) -> Path:
        return self.folder / f"chunk_{cell}_{chunk}.npz"

    def load(self, cell: int, chunk: int) -> Chunk | None:
        """A finished chunk. One that is missing or damaged is None, and is simply run again."""
        try:
            with (
                self._path(cell, chunk).open("rb") as file,
                np.load(file, allow_pickle=False) as stored,
            ):
                arrays = dict(stored)
            failed, messages = arrays.pop("failed").tolist(), arrays.pop("messages").tolist()
            return Chunk(arrays, dict(zip(failed, messages, strict=True)))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def store(self, cell: int, chunk: int, done: Chunk) -> None:
        """Keep a chunk, unless every fit in it failed: that is a fitter yet to be corrected."""
        if len(done.messages) == len(done.arrays["flags"]):
            return
        with self.lock:
            if not self.recorded:
                self.folder.mkdir(exist_ok=True)
                with replacing(self.folder / _RECORD) as temporary:
                    temporary.write_text(json.dumps(self.design, indent=1), "utf-8")
                self.recorded = True
        failures = {
            "failed": np.array(list(done.messages), np.int64),
            "messages": np.array(list(done.messages.values()), str),
        }
        with replacing(self._path(cell, chunk)) as temporary:
            np.savez(temporary, **done.arrays, **failures)  # type: ignore[arg-type]
