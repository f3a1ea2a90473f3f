"""Checks on the arrays that rules take."""

from __future__ import annotations

from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError, real_array, whole_number
from unswitch.permutations.assignment import check_components


def component_draws(theta: Any, name: str = "theta") -> Array:
    """Draws (S, K, d), or (S, K) for one number a component. Single precision is not copied."""
    if (
        getattr(theta, "dtype", None) == np.float32
        and np.ndim(theta) == 3
        and np.isfinite(theta).all()
    ):
        return np.ascontiguousarray(theta)
    array = real_array(name, theta)
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(f"{name} must have the shape (draws, K, d), not {array.shape}.")
    return array.reshape(*array.shape[:2], -1)


def labels(z: Any, name: str, ndim: int) -> Array:
    """Labels as whole numbers. The kernels check their range as they read them."""
    array = np.asarray(z)
    if array.ndim != ndim or array.size == 0:
        raise InputError(
            f"{name} must have the shape {'(draws, n)' if ndim == 2 else '(n,)'}, not "
            f"{array.shape}."
        )
    if array.dtype.kind not in "iu" or array.dtype == np.uint64:
        values = real_array(name, array)
        if (values != np.round(values)).any():
            raise InputError(f"{name} must hold whole numbers: labels that count from 0.")
        array = values.astype(np.int64)
    return np.ascontiguousarray(array)


def count_components(k: int | None, *arrays: Array) -> int:
    """`k`, or one more than the largest label. Labels that seem to count from 1 are refused."""
    if k is None:
        k = max(int(array.max()) for array in arrays) + 1
        if all(array[:1].min() > 0 and array.min() > 0 for array in arrays):
            raise InputError(
                "No label is 0. Labels count from 0: subtract 1, or give k= if 0 is unused."
            )
    check_components(whole_number("k", k))
    return k


def occupancy(occupied: Any, theta: Array) -> Array | None:
    """A mask (S, K) of the components that hold observations, or None if all do."""
    if occupied is None:
        return None
    mask = np.ascontiguousarray(occupied, bool)
    if mask.shape != theta.shape[:2] or not mask.any():
        raise InputError(f"occupied must have the shape {theta.shape[:2]}, and be true somewhere.")
    return None if mask.all() else mask
