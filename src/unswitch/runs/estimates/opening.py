"""Tell which form some estimates are in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError
from unswitch.draws.tables import as_frame, read_table, refuse_text_options
from unswitch.interop.adapter import Axes
from unswitch.runs.estimates import forms
from unswitch.runs.estimates.forms import ARRAY, Form
from unswitch.runs.estimates.references import Reference, read_matrix
from unswitch.runs.own_models import as_model


def attribute_axes(components: Any) -> dict[str, Axes] | None:
    """`components` for fitted models, where it places the attributes that a subclass adds."""
    if components is None:
        return None
    if not isinstance(components, Mapping):
        raise InputError("For a model, give components as a mapping, such as {'sizes_': 0}.")
    return {name: tuple(np.ravel(axes).astype(int).tolist()) for name, axes in components.items()}


def _is_one(array: Array, reference: Reference) -> bool:
    """Whether an array is a single estimate: it has as many axes as the reference."""
    if reference.mixture is not None:
        return array.shape == reference.mixture.rows.shape
    given = list(reference.values.values())
    return len(given) == 1 and array.ndim == given[0].ndim and not _is_vectors(array, given[0])


def _is_vectors(array: Array, reference: Array) -> bool:
    """Whether estimates (R, K) go with a reference that was given as a column."""
    return reference.shape == (*array.shape[1:], 1) and array.shape != reference.shape


def _holds_one(estimates: Mapping[str, Any], reference: Reference) -> bool:
    shared = [name for name in reference.values if name in estimates]
    return bool(shared) and all(
        forms.as_array(name, estimates[name]).ndim <= reference.values[name].ndim for name in shared
    )


def open_estimates(
    estimates: Any,
    reference: Reference,
    components: Any,
    decimal: str | None,
    encoding: str | None,
) -> Form:
    estimates = estimates if (frame := as_frame(estimates)) is None else frame
    is_list = isinstance(estimates, list | tuple)
    items = list(estimates) if is_list else [estimates]
    if not items:
        raise InputError("There are no estimates. Give at least one.")
    if not any(isinstance(item, str | os.PathLike) for item in items) and not reference.in_file:
        refuse_text_options("estimates that are not in a file", decimal, encoding)
    if as_model(items[0]):
        models = [model for item in items if (model := as_model(item))]
        if len(models) < len(items):
            raise InputError("The estimates must be all fitted models, or none.")
        stated = attribute_axes(components)
        return forms.of_models(models, not is_list, reference.feature_names, stated)
    if all(isinstance(item, str | os.PathLike | pd.DataFrame) for item in items):
        matrix = reference.values.get(ARRAY)
        if is_list or (matrix is not None and matrix.ndim == 2):
            tables = [
                item if isinstance(item, pd.DataFrame) else read_matrix(item, decimal, encoding)
                for item in items
            ]
            return forms.of_matrices(tables, not is_list, reference.feature_names)
        if isinstance(estimates, pd.DataFrame):
            return forms.of_table(estimates)
        return forms.of_table(read_table(estimates, decimal, encoding), str(estimates))
    if isinstance(estimates, xr.Dataset):
        return forms.of_dataset(estimates)
    if isinstance(estimates, Mapping):
        return forms.of_mapping(estimates, _holds_one(estimates, reference))
    if all(isinstance(item, Mapping) for item in items):
        return forms.of_mappings(items)
    array = forms.as_array(ARRAY, estimates)
    if array.ndim < 2 and not reference.values:
        raise InputError(
            "Give several estimates, on a first axis, or a reference with to=. reorder sorts one."
        )
    form = forms.of_array(array, _is_one(array, reference))
    if not isinstance(estimates, pd.Series):
        return form

    def as_series(*found: Any) -> pd.Series:
        values = form.rebuild(*found)
        index = estimates.index if len(values) == len(estimates) else None
        return pd.Series(values, index, name=estimates.name)

    return replace(form, rebuild=as_series)
