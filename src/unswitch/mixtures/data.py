"""Observations from arrays, pandas or Polars frames, or CSV, checked cell by cell."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unswitch.core.errors import Array, InputError, listing, unknown
from unswitch.draws.tables import numbers_of, place, read_table
from unswitch.mixtures.family import Family

_BINARY = dict.fromkeys(("no", "n", "false", "f"), 0) | dict.fromkeys(("yes", "y", "true", "t"), 1)


@dataclass(frozen=True)
class Columns:
    """Columns as the user gave them."""

    frame: pd.DataFrame
    source: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self.frame.columns))

    def select(self, names: Any) -> Columns:
        """Some columns by name, in any letter case. None keeps all."""
        if names is None:
            return self
        chosen: list[Any] = []
        for name in [names] if isinstance(names, str | int) else names:
            exact = [c for c in self.frame.columns if str(c) == str(name)]
            found = exact or [c for c in self.frame.columns if str(c).lower() == str(name).lower()]
            if len(found) != 1:
                raise unknown("column", name, self.names)
            if found[0] in chosen:
                raise InputError(f"The column {name!r} is chosen twice.")
            chosen += found
        return Columns(self.frame[chosen], self.source)

    def in_order(self, names: Sequence[str]) -> Columns:
        """The columns in the order of `names`, if those are their names."""
        return self.select(names) if sorted(names) == sorted(self.names) else self

    def as_binary(self) -> Columns:
        """The columns, with 0 and 1 in place of words such as no and yes."""
        frame = self.frame.copy()
        for name, column in self.frame.select_dtypes(exclude=["number", "bool"]).items():
            cells = column.astype(object)
            codes = {
                cell: _BINARY.get(str(cell).strip().lower()) for cell in cells.dropna().unique()
            }
            if any(code is not None for code in codes.values()):
                frame[name] = cells.map({c: c if v is None else v for c, v in codes.items()})
        return Columns(frame, self.source)

    def numbers(self, width: int | None = None, *, missing: bool = False) -> Array:
        """The columns as floats (n, width). NaN is refused unless `missing`."""
        if width is not None and len(self.names) != width:
            raise InputError(
                f"This family takes {width} column{'s' * (width > 1)}, and the data have "
                f"{len(self.names)} ({listing(self.names)}). Choose with columns= (--columns), "
                "or use another family, such as family='mvnormal'."
            )
        values = np.column_stack(
            [numbers_of(column, self.source) for _, column in self.frame.items()]
        )
        self.require(~np.isinf(values), "Every value must be finite")
        if not missing:
            self.require(~np.isnan(values), "Remove that row or fill it in")
        return values

    def require(self, good: Array, remedy: str) -> None:
        """Refuse the first cell that is not `good`, naming its row and column."""
        if not good.all():
            row, column = np.argwhere(~good)[0]
            cell = self.frame.iloc[row, column]
            found = "missing (NA or NaN)" if pd.isna(cell) else f"{cell}"
            others = int((~good).sum()) - 1
            raise InputError(
                f"{place(self.frame.iloc[:, column], row, self.source)} is {found}"
                f"{f', and {others} more cells have the same fault' if others else ''}. {remedy}."
            )


@dataclass(frozen=True)
class Observations:
    """Checked numbers: y (n, columns), and the design x (n, terms) if the family takes one."""

    y: Array
    x: Array | None = None
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> Observations:
        return Observations(self.y[rows], None if self.x is None else self.x[rows], self.names)


def as_columns(
    data: Any, stem: str, decimal: str | None = None, encoding: str | None = None
) -> Columns:
    """Any table or array as named columns."""
    if isinstance(data, str | os.PathLike):
        return Columns(read_table(data, decimal, encoding), str(data))
    if isinstance(data, pd.Series):
        data = data.to_frame(stem if data.name is None else data.name)
    elif hasattr(data, "get_columns"):  # Polars
        data = pd.DataFrame({column.name: column.to_numpy() for column in data.get_columns()})
    if not isinstance(data, pd.DataFrame):
        try:
            array = np.asarray(data)
        except ValueError:
            raise InputError(f"The rows of {stem} have unequal lengths.") from None
        if np.ma.is_masked(data):
            array = np.where(data.mask, np.nan, array)
        if array.ndim not in (1, 2):
            raise InputError(f"{stem} must have the shape (n,) or (n, columns), not {array.shape}.")
        array = array[:, None] if array.ndim == 1 else array
        names = [f"{stem}{i}" for i in range(array.shape[1])] if array.shape[1] != 1 else [stem]
        data = pd.DataFrame(array, columns=names, copy=False)
    if data.size == 0:
        raise InputError(f"{stem} is empty.")
    if not data.columns.is_unique:
        raise InputError(f"{stem} has two columns with one name. Rename them.")
    return Columns(data)


def observe(
    data: Any,
    family: Family,
    x: Any = None,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[Family, Observations]:
    """The data for a family, and the family sized to them. `x` may name columns of `data`."""
    table = as_columns(data, "y", decimal, encoding)
    if (x is not None) != family.takes_covariates:
        raise InputError(
            f"The {family.name} family needs covariates: give x= (--x)."
            if x is None
            else f"The {family.name} family takes no covariates. Use family='regression'."
        )
    named = isinstance(x, str) or (isinstance(x, list | tuple) and x and isinstance(x[0], str))
    covariates = (
        None if x is None else table.select(x) if named else as_columns(x, "x", decimal, encoding)
    )
    if columns is None and named and covariates:
        columns = [name for name in table.names if name not in covariates.names]
    y = table.select(columns)
    if not y.names:
        raise InputError("No column is left to model. Choose one with columns= (--columns).")
    if covariates is not None and len(covariates.frame) != len(y.frame):
        raise InputError(f"x has {len(covariates.frame)} rows, and y has {len(y.frame)}.")
    family = family.for_data(y, covariates)
    design = None if covariates is None else family.design(covariates)
    return family, Observations(family.encode(y), design, y.names)
