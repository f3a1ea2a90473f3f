"""CODA, as JAGS and BUGS write it: an index file, and a file of two columns for each chain."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd

from unswitch.core.errors import InputError
from unswitch.draws.columns import Chain
from unswitch.draws.numerals import numbers_of
from unswitch.draws.tables import parse_lines
from unswitch.draws.text import read_lines

_INDEX_NAME = re.compile(r"(.*)index\.txt(\.gz)?", re.IGNORECASE)
_CHAIN_NAME = re.compile(r"(.*)chain(\d+)\.txt(\.gz)?", re.IGNORECASE)
_ENTRY = re.compile(r"\s*(\S.*?)\s+(\d+)\s+(\d+)\s*")


def find_files(paths: list[Path]) -> tuple[Path, list[Path]] | None:
    """The index and the chains, if `paths` name either or both. The rest is found beside them."""
    indexes = [p for p in paths if _INDEX_NAME.fullmatch(p.name) or p.suffix == ".ind"]
    chains = [p for p in paths if p not in indexes]
    if not indexes and (named := _CHAIN_NAME.fullmatch(paths[0].name)):
        indexes = _beside(paths[0], _INDEX_NAME, named[1])
    if not indexes:
        return None
    if not chains and (named := _INDEX_NAME.fullmatch(indexes[0].name)):
        chains = sorted(_beside(indexes[0], _CHAIN_NAME, named[1]), key=lambda p: (len(p.name), p))
    if len(indexes) > 1 or not chains:
        raise InputError(f"Give one CODA index, such as {indexes[0]}, and its chain files.")
    return indexes[0], chains


def _beside(path: Path, pattern: re.Pattern[str], stem: str) -> list[Path]:
    return [p for p in path.parent.iterdir() if (m := pattern.fullmatch(p.name)) and m[1] == stem]


def read_chains(index: Path, files: list[Path]) -> list[Chain]:
    """The chains that an index describes."""
    entries = {}
    for number, line in enumerate(read_lines(index), 1):
        if found := _ENTRY.fullmatch(line):
            entries[found[1]] = slice(int(found[2]) - 1, int(found[3]))
        elif line.strip():
            raise InputError(f"{index}: line {number} is not a name and two line numbers.")
    if not entries:
        raise InputError(f"{index} is empty.")
    needed = max(span.stop for span in entries.values())
    chains = []
    for label, file in enumerate(files, 1):
        table = parse_lines(read_lines(file), str(file)).table
        if table.shape != (needed, 2):
            raise InputError(
                f"{file} has {len(table)} lines of {table.shape[1]} numbers, and {index} describes "
                f"{needed} lines of 2. Give the whole files of one run."
            )
        iterations, values = (numbers_of(table[column], str(file)) for column in table)
        first = next(iter(entries))
        steps = iterations[entries[first]]
        for name, span in entries.items():
            if not np.array_equal(iterations[span], steps):
                raise InputError(
                    f"{file}: {name} and {first} were kept at different iterations. "
                    "Monitor every variable with the same start and thinning."
                )
        draws = pd.DataFrame({name: values[span] for name, span in entries.items()})
        chains.append(Chain(label, str(file), draws, steps.astype(np.int64)))
    return chains
