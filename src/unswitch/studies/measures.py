"""The tables of one truth and sample size. `mcse` is a Monte Carlo standard error."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr, ndtri

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.permutations.algebra import permute
from unswitch.studies.fitters import AMBIGUOUS, FAILED, OTHER
from unswitch.studies.label_free import mean_and_error, with_error
from unswitch.studies.replicates import Outcomes


def labelled(outcomes: Outcomes, scheme: int, field: str = "estimate") -> Array:
    """A field's rows under a scheme's labels."""
    done = outcomes.replicates
    return permute(
        getattr(done, field),
        (done.complete_labels if field == "complete" else done.labels)[:, scheme],
    )


def _by_entry(
    outcomes: Outcomes, measure: Callable[[int, Callable[[str], Array], Any], dict[str, Any]]
) -> pd.DataFrame:
    """A row for each scheme and number, from `measure(scheme, a field's values, its place)`."""
    cell, done, rows = outcomes.cell, outcomes.replicates, {}
    every = np.arange(len(done.flags))
    for (s, scheme), (label, k, slot) in itertools.product(
        enumerate(cell.schemes), cell.truth.layout.entries(cell.truth.k)
    ):

        def values(field: str, s: int = s, k: int = k, slot: int = slot) -> Array:
            labels = done.complete_labels if field == "complete" else done.labels
            return np.asarray(getattr(done, field)[every, ..., labels[:, s, k], slot])

        rows[scheme, label] = measure(s, values, (k, slot))
    return pd.DataFrame(
        list(rows.values()),
        pd.MultiIndex.from_tuples(rows, names=["scheme", "parameter"]),
        dtype=float,
    )


def _spread(values: Array) -> dict[str, Any]:
    count = np.sum(~np.isnan(values))
    variance, error = mean_and_error(
        (values - mean_and_error(values)[0]) ** 2 * count / max(count - 1, 1)
    )
    return {"sd": np.sqrt(variance), "sd_mcse": error / (2 * np.sqrt(variance) + 1e-300)}


def errors(outcomes: Outcomes, level: float, kept: Array) -> pd.DataFrame:
    """Bias, spread, reported errors and coverage, beside asymptotic and complete-data values."""
    cell, reach = outcomes.cell, ndtri((1 + level) / 2)

    def measure(scheme: int, values: Callable[[str], Array], place: Any) -> dict[str, Any]:
        truth = cell.truth.rows[place]
        complete = outcomes.replicates.complete[(kept, *place)]
        miss, reported = values("estimate")[kept] - truth, values("error")[kept]
        ends = (miss + np.multiply.outer([-reach, reach], reported)).T
        if (own := values("limits")[kept] - truth).size:  # the estimator's own intervals
            ends = np.where(np.isnan(own), ends, own)
        width = ends[:, 1] - ends[:, 0]
        covered = np.where(np.isnan(width), np.nan, (ends[:, 0] <= 0) & (ends[:, 1] >= 0))
        optimism = (complete - truth) ** 2 - (values("complete")[kept] - truth) ** 2
        return {
            "truth": truth,
            **with_error("bias", miss),
            **_spread(miss),
            **with_error("mse", miss**2),
            **with_error("mean_se", reported),
            **with_error("coverage", covered),
            **with_error("width", width),
            "asymptotic_sd": cell.labeller.asymptotic[0][place],
            "complete_asymptotic_sd": cell.labeller.asymptotic[1][place],
            "complete_sd": _spread(complete)["sd"],
            **with_error("optimism", optimism),
        }

    return _by_entry(outcomes, measure)


def intervals(outcomes: Outcomes, level: float) -> pd.DataFrame:
    """The bootstrap's standard errors and percentile intervals."""
    ends = [(1 - level) / 2, (1 + level) / 2]

    def measure(scheme: int, values: Callable[[str], Array], place: Any) -> dict[str, Any]:
        estimate, found = outcomes.cell.truth.rows[place], values("estimate")
        limits = np.nanquantile(found, ends) if np.isfinite(found).any() else [np.nan] * 2
        spread = {
            "estimate": estimate,
            "bias": mean_and_error(found)[0] - estimate,
            "se": _spread(found)["sd"],
        }
        return spread | {f"{100 * q:.4g}%": limit for q, limit in zip(ends, limits, strict=True)}

    return _by_entry(outcomes, measure)


def _squares(outcomes: Outcomes, rows: Array, labels: Array | None = None) -> Array:
    """n·SS of each replicate, a piece at a time."""
    cell = outcomes.cell
    pieces = (
        rows[span] if labels is None else permute(rows[span], labels[span])
        for span in threads.spans(len(rows), 2**14)
    )
    return cell.n * np.concatenate(
        [cell.labeller.squares(cell.model.inward(piece)) for piece in pieces]
    )


def risks(outcomes: Outcomes) -> pd.DataFrame:
    """Each scheme's mean of n·SS, its comparison with χ², and its optimism in the same units."""
    cell, done, rows = outcomes.cell, outcomes.replicates, {}
    freedom = cell.truth.layout.free(cell.truth.k)
    honest = _squares(outcomes, done.complete)
    for s, scheme in enumerate(cell.schemes):
        losses = _squares(outcomes, done.estimate, done.labels[:, s])
        levels = np.sort(chdtr(freedom, np.maximum(losses[~np.isnan(losses)], 0)))
        distance = np.abs(levels - (np.arange(len(levels)) + 0.5) / len(levels)).max(
            initial=0
        ) + 0.5 / max(len(levels), 1)
        rows[scheme] = {
            **with_error("loss", losses),
            "chi2_mean": freedom,
            "above_chi2_95": mean_and_error(1.0 * (levels > 0.95))[0],
            "chi2_distance": distance,
            **with_error(
                "optimism", honest - _squares(outcomes, done.complete, done.complete_labels[:, s])
            ),
        }
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("scheme")


def agreement(outcomes: Outcomes) -> pd.DataFrame:
    """The share of fitted replicates that each pair of schemes labels alike."""
    schemes = outcomes.cell.schemes
    labels = outcomes.replicates.labels[outcomes.replicates.flags & (FAILED | OTHER) == 0]
    shares = [
        mean_and_error(1.0 * (labels == labels[:, [s]]).all(axis=2))[0] for s in range(len(schemes))
    ]
    return pd.DataFrame(shares, pd.Index(schemes, name="scheme"), schemes)


def matches(outcomes: Outcomes) -> pd.DataFrame:
    """One row: fits with no errors or of another model, ambiguous matches, and the mean α(y)."""
    cell, done = outcomes
    row: dict[str, float] = {}
    if cell.with_scores:
        row["other_model"] = int(np.sum(done.flags & OTHER > 0))
    if cell.with_errors:
        row["without_se"] = int(np.isnan(done.error).all(axis=(1, 2)).sum())
    unclear = np.where(done.flags & (FAILED | OTHER), np.nan, done.flags & AMBIGUOUS > 0)
    row["ambiguous"] = float(mean_and_error(unclear)[0])
    if cell.alpha_draws:
        row |= {name: float(value) for name, value in with_error("alpha", done.alpha).items()}
    return pd.DataFrame([row], pd.Index(["all"], name="fits"))
