"""Risks that need no labels, and so compare estimates with any number of components."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from unswitch.core.errors import Array
from unswitch.mixtures.layout import Layout
from unswitch.studies.checkpoints import Chunk
from unswitch.studies.fitters import FAILED, FLAGS, SCORES

_MIXING = ("wasserstein", "mean_mse", "variance_mse")


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """Over the first axis, leaving out NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # no values give NaN
        count = np.sum(~np.isnan(values), axis=0)
        return np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1) / np.sqrt(count)


def with_error(name: str, values: Array) -> dict[str, Array]:
    """A mean and its Monte Carlo standard error, as two columns of a table."""
    return dict(zip((name, f"{name}_mcse"), mean_and_error(values), strict=True))


def _moments(rows: Array) -> tuple[Array, Array]:
    mean = np.sum(rows[..., :1] * rows, axis=-2)
    return mean, np.sum(rows[..., :1] * (rows - mean[..., None, :]) ** 2, axis=-2)


def mixing_errors(rows: Array, truth: Array) -> Array:
    """How far each number's mixing distribution in rows (R, k, 1 + D) is from the truth's.

    The result (R, 1 + D, 3) holds the Wasserstein distance, which is the area between the two
    distribution functions, and the squared errors of the mean and the variance.
    """
    true = np.broadcast_to(truth, (len(rows), *truth.shape))
    points, masses = np.hstack([rows, true]), np.hstack([rows[..., :1], -true[..., :1]])
    order = np.argsort(points, axis=1)
    gaps = np.cumsum(np.take_along_axis(masses, order, 1), axis=1)[:, :-1]
    area = np.sum(np.abs(gaps) * np.diff(np.take_along_axis(points, order, 1), axis=1), axis=1)
    squares = ((a - b) ** 2 for a, b in zip(_moments(rows), _moments(truth), strict=True))
    return np.stack([area, *squares], axis=-1)


def mixing_table(layout: Layout, errors: Array) -> pd.DataFrame:
    """The means of `mixing_errors`, with a row for each parameter."""
    rows = {}
    for label, _, slot in layout.entries(1)[1:]:
        own = errors[:, slot].copy()
        if layout.shared[slot]:  # its mixing distribution is one point
            own[:, -1] = np.nan
        columns = map(with_error, _MIXING, own.T)
        name = label if layout.shared[slot] else label.replace("[0", "[k", 1)
        rows[name] = {column: value for pair in columns for column, value in pair.items()}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("parameter")


def _one_row(row: dict[str, object]) -> pd.DataFrame:
    return pd.DataFrame([row], pd.Index(["all"], name="fits"))


def predictive_table(done: Chunk) -> pd.DataFrame:
    """One row: the mean of each score."""
    columns = map(with_error, SCORES, done.arrays["scores"].T)
    return _one_row({name: float(value) for pair in columns for name, value in pair.items()})


def chosen_k_table(done: Chunk, ks: Array) -> pd.DataFrame:
    """One row: the share of the fitted replicates with each of `ks` components."""
    chosen = done.arrays["scores"][done.arrays["flags"] & FAILED == 0, SCORES.index("k")]
    shares = mean_and_error(1.0 * (chosen[:, None] == ks))[0]
    return pd.DataFrame([shares], pd.Index(["all"], name="fits"), pd.Index(ks, name="k"))


def trouble_table(done: Chunk) -> pd.DataFrame:
    """One row: the troubled replicates by kind."""
    flags = done.arrays["flags"]
    counts = {name: int(np.sum(flags & flag > 0)) for name, flag in FLAGS.items()}
    return _one_row({"replicates": len(flags), **counts})
