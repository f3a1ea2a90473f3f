"""Where the numbers that an action moves are kept: a variable, or entries of variables."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from unswitch.core.errors import Array

Values = Mapping[str, Array]  # each variable's draws, as (S, ...)


def _shared_start(names: list[str]) -> str:
    columns = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in columns)


@dataclass(frozen=True)
class Entry:
    """A variable, or its part at `index`, which counts positions on the first axes from 0."""

    variable: str
    index: tuple[int, ...] = ()
    label: str = field(default="", compare=False)  # as the draws write it, such as "theta[4]"

    def __str__(self) -> str:
        return self.label or self.variable + (str(list(self.index)) if self.index else "")

    @property
    def selection(self) -> tuple[slice | int, ...]:
        return (slice(None), *self.index)


@dataclass(frozen=True)
class Site:
    """One entry, or several of one shape that are stacked along a new first axis."""

    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, where: str | Entry | Sequence[str | Entry] | Site) -> Site:
        if isinstance(where, Site):
            return where
        parts = [where] if isinstance(where, str | Entry) else where
        return cls(tuple(Entry(part) if isinstance(part, str) else part for part in parts))

    @property
    def stacked(self) -> bool:
        return len(self.entries) > 1

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry.variable for entry in self.entries))

    @property
    def variable(self) -> str | None:
        """The name, if this is one whole variable."""
        return None if self.stacked or self.entries[0].index else self.entries[0].variable

    @property
    def scattered(self) -> bool:
        """Whether this is a stack whose members no pattern of names joins."""
        return self.stacked and "{k}" not in str(self)

    def __str__(self) -> str:
        """A name, or for a stack a pattern such as "sigma{k}"."""
        names = [str(entry) for entry in self.entries]
        if not self.stacked:
            return names[0]
        start = _shared_start(names)
        end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
        in_order = names in (sorted(names), sorted(names, key=lambda name: (len(name), name)))
        named = in_order and (start or end) and not any(entry.index for entry in self.entries)
        return f"{start}{{k}}{end}" if named else "/".join(names)

    def read(self, values: Values) -> Array:
        parts = [values[entry.variable][entry.selection] for entry in self.entries]
        return np.stack(parts, axis=1) if self.stacked else parts[0]

    def written(self, values: Values, new: Array) -> dict[str, Array]:
        """Copies of this site's variables that hold `new` here."""
        if self.variable is not None:
            return {self.variable: new}
        copies = {name: values[name].copy() for name in self.variables}
        parts = new.swapaxes(0, 1) if self.stacked else [new]
        for entry, part in zip(self.entries, parts, strict=True):
            copies[entry.variable][entry.selection] = part
        return copies
