"""Estimates and references in each form that `align` takes: to named arrays, and back."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError, real_array
from unswitch.draws.columns import variables_of
from unswitch.draws.tables import numbers_of, read_table
from unswitch.mixtures.estimation import Fit
from unswitch.mixtures.mixture import Mixture
from unswitch.runs.estimators import is_estimator, parameters_of, reordered

ARRAY = "theta"  # the name of a plain array


class Form(NamedTuple):
    """Arrays (R, ...), whether each has its component axis first, and the way back.

    The way back takes new values and permutations.
    """

    arrays: dict[str, Array]
    components_first: bool
    rebuild: Callable[[dict[str, Array], Array], Any]
    columns: Mapping[str, list[str]] = {}  # what a table calls each array's entries


def _is_model(value: Any) -> bool:
    return is_estimator(value) or isinstance(value, Fit | Mixture)


def _plain(model: Any) -> Any:
    return model.mixture if isinstance(model, Fit) else model


def _values(model: Any) -> dict[str, Array]:
    return parameters_of(model) if is_estimator(model) else _plain(model).parameters


def _stacked(each: list[Mapping[str, Any]]) -> dict[str, Array]:
    if len({tuple((name, np.shape(v)) for name, v in values.items()) for values in each}) != 1:
        raise InputError("The estimates must be of one kind, with the same variables and shapes.")
    return {name: np.stack([values[name] for values in each]) for name in each[0]}


def _of_models(models: list[Any], single: bool) -> Form:
    def rebuild(changed: dict[str, Array], perms: Array) -> Any:
        moved = [
            reordered(model, perm)
            if is_estimator(model)
            else Mixture.from_rows(model.family, model.rows[perm])
            for model, perm in zip(map(_plain, models), perms, strict=True)
        ]
        return moved[0] if single else moved

    return Form(_stacked([_values(model) for model in models]), True, rebuild)


def _of_table(table: pd.DataFrame, source: str = "") -> Form:
    arrays, columns = {}, {}
    for name, (axes, positions) in variables_of([str(c) for c in table.columns]).items():
        own = list(table.columns[positions])
        if axes or pd.to_numeric(table[own[0]], errors="coerce").notna().mean() > 0.5:
            values = np.column_stack([numbers_of(table[column], source) for column in own])
            arrays[name], columns[name] = values.reshape(len(table), *map(len, axes)), own

    def rebuild(changed: dict[str, Array], perms: Array) -> pd.DataFrame:
        aligned = table.copy()
        for name, values in changed.items():
            for column, new in zip(columns[name], values.reshape(len(values), -1).T, strict=True):
                aligned[column] = (
                    new.astype(np.float32) if table[column].dtype == np.float32 else new
                )
        return aligned

    return Form(arrays, False, rebuild, columns)


def open_estimates(
    estimates: Any, reference_shape: tuple[int, ...] | None, decimal: str | None
) -> Form:
    """A plain array with the shape of the reference is a single estimate."""
    if isinstance(estimates, str | os.PathLike):
        return _of_table(read_table(estimates, decimal), str(estimates))
    if isinstance(estimates, pd.DataFrame):
        return _of_table(estimates)
    if _is_model(estimates):
        return _of_models([estimates], single=True)
    if isinstance(estimates, Mapping):  # a dict, or a Dataset
        arrays = {str(name): np.asarray(values) for name, values in estimates.items()}

        def rebuild(changed: dict[str, Array], perms: Array) -> Any:
            if isinstance(estimates, xr.Dataset):
                return estimates.copy(data=arrays | changed)
            return arrays | changed

        return Form(arrays, False, rebuild)
    items = list(estimates) if isinstance(estimates, list | tuple) else []
    if items and all(map(_is_model, items)):
        return _of_models(items, single=False)
    if items and all(isinstance(item, Mapping) for item in items):
        stacked = _stacked(items)
        return Form(
            stacked,
            False,
            lambda new, perms: [
                {n: v[r] for n, v in (stacked | new).items()} for r in range(len(items))
            ],
        )
    array = _stacked([{ARRAY: item} for item in items])[ARRAY] if items else np.asarray(estimates)
    values = array[None] if array.shape == reference_shape else array
    return Form(
        {ARRAY: values}, True, lambda new, perms: new.get(ARRAY, values.copy()).reshape(array.shape)
    )


def open_reference(to: Any) -> tuple[dict[str, Array], Mixture | None]:
    """A reference's values by name, and the mixture that it is, if it is one."""
    if isinstance(to, str | os.PathLike | pd.DataFrame | pd.Series):
        table = (
            read_table(to)
            if isinstance(to, str | os.PathLike)
            else pd.DataFrame([to])
            if to.ndim == 1
            else to
        )
        if len(table) != 1:
            raise InputError(f"The reference must have one row, not {len(table)}.")
        return {name: values[0] for name, values in _of_table(table).arrays.items()}, None
    if is_estimator(to):
        values = _values(to)
        return values, Mixture("mvnormal", **values) if "covariance" in values else None
    if _is_model(to):
        return _values(to), _plain(to)
    named = to if isinstance(to, Mapping) else {ARRAY: to}
    return {str(name): real_array(str(name), value) for name, value in named.items()}, None
