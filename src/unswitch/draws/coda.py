"""CODA, as JAGS and BUGS write it: an index file, and a file of two columns for each chain."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd

from unswitch.core.errors import InputError, listing
from unswitch.draws.columns import Chain, FrameRows
from unswitch.draws.numerals import numbers_of
from unswitch.draws.tables import parse_lines
from unswitch.draws.text import read_lines

_INDEX_NAME = re.compile(r"(.*)index(.*)\.txt|(.*)\.ind", re.IGNORECASE)
_ENTRY = re.compile(r"\s*(\S.*?)\s+(\d+)\s+(\d+)\s*")


def _name(path: Path) -> str:
    return path.name.lower().removesuffix(".gz")


def _closeness(index: Path, chain: Path) -> int:
    """2 if an index is named for this very chain, 1 if for its run, and otherwise 0."""
    found = _INDEX_NAME.fullmatch(_name(index))
    if found is None or index.parent != chain.parent:
        return 0
    if found[3] is not None:  # line1.ind, with line1.out and line2.out
        own, run = f"{found[3]}.out", rf"{re.escape(found[3].rstrip('0123456789'))}\d+\.out"
    else:  # CODAindex.txt with CODAchain1.txt, and codaIndex.txt with coda1.txt
        own, (before, after) = f"{found[1]}chain{found[2]}.txt", map(re.escape, found.group(1, 2))
        run = rf"{before}((chain)?_?\d+{after}|chain{after}_?\d+)\.txt"
        run = "" if found[2].isdecimal() else run
    return 2 if _name(chain) == own else int(re.fullmatch(run, _name(chain)) is not None)


def _index_for(chain: Path, indexes: list[Path]) -> Path | None:
    best = max(indexes, key=lambda index: _closeness(index, chain), default=None)
    return best if best and _closeness(best, chain) else None


def find_files(paths: list[Path], notes: list[str]) -> list[tuple[Path, Path]]:
    """Each chain's index and file, if `paths` name either. The rest is found beside them."""
    given = [path for path in paths if _INDEX_NAME.fullmatch(_name(path))]
    chains = [path for path in paths if path not in given]
    if not given and not _name(paths[0]).endswith((".txt", ".out")):
        return []
    beside = sorted(
        (file for folder in {path.parent for path in paths} for file in folder.iterdir()),
        key=lambda file: (len(file.name), file),
    )
    indexes = [file for file in beside if _INDEX_NAME.fullmatch(_name(file))]
    chains = chains or [file for file in beside if _index_for(file, indexes) in given]
    found = {chain: _index_for(chain, indexes) for chain in chains}
    if not given and not any(found.values()):
        return []
    # JAGS numbers from 1, and keeps what all chains share, such as pD, in a chain 0.
    shared = [chain for chain, i in found.items() if i and _name(i).endswith("index0.txt")]
    if 0 < len(shared) < len(found):
        notes.append(f"{listing(shared)} is not a chain of the run, and was left out.")
        found = {chain: index for chain, index in found.items() if chain not in shared}
    pairs = [
        (given[0] if len(given) == 1 and index is None else index, chain)
        for chain, index in found.items()
    ]
    if not pairs or not all(index for index, _ in pairs):
        raise InputError(
            f"Give one CODA index, such as {[*given, *indexes][0]}, and its chain files."
        )
    return [(index, chain) for index, chain in pairs if index]


def read_chain(index: Path, file: Path, label: int, encoding: str | None) -> Chain:
    """The chain in a file that an index describes."""
    entries = {}
    for number, line in enumerate(read_lines(index, encoding), 1):
        if found := _ENTRY.fullmatch(line):
            entries[found[1].strip('"')] = slice(int(found[2]) - 1, int(found[3]))
        elif line.strip():
            raise InputError(f"{index}: line {number} is not a name and two line numbers.")
    if not entries:
        raise InputError(f"{index} is empty.")
    needed = max(span.stop for span in entries.values())
    table = _two_columns(read_lines(file, encoding), str(file))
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
    return Chain(label, str(file), FrameRows(draws, str(file)), steps.astype(np.int64))


def _two_columns(lines: list[str], name: str) -> pd.DataFrame:
    """A chain's lines. They have no header, so a first line such as 1 2 is not in doubt."""
    first = next((line for line in lines if line.strip()), "")
    header = "iteration\tvalue" if "\t" in first else "iteration value"
    return parse_lines([header, *lines], name, ".", first_line=0).table
