"""The table of estimates, intervals, ESS and rank R-hat."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.draws.columns import entry_names
from unswitch.relabelling.diagnosis import judged

if TYPE_CHECKING:
    from unswitch.relabelling.result import Relabelled


def _series(result: Relabelled, key: str, values: Array, entries: slice) -> Array:
    """(entry, chain, draw). Angles are unwrapped about their circular mean."""
    flat = values.reshape(len(values), -1)[:, entries].astype(np.float64)
    if period := result.periods.get(key):
        turns = np.angle(np.exp(2j * np.pi * flat / period).mean(axis=0)) / (2 * np.pi)
        middle = (turns * period - values.min()) % period + values.min()
        flat = middle + (flat - middle + period / 2) % period - period / 2
    return np.moveaxis(result.source.by_chain(flat), 2, 0)


def _statistics(before: Array | None, after: Array, probability: float) -> Array:
    from arviz_stats.base import array_stats

    def rhat(series: Array) -> Array:
        if series.shape[1] == 1:  # one chain is judged by its halves
            series = series[..., : series.shape[2] // 2 * 2].reshape(len(series), 2, -1)
        return np.asarray(array_stats.rhat(series))

    flat = after.reshape(len(after), -1)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # constants and NaN give NaN
        now = rhat(after)
        moments = flat.mean(axis=1), flat.std(axis=1, ddof=1), array_stats.eti(flat, probability)
        sizes = array_stats.ess(after), array_stats.ess(after, method="tail", prob=(0.05, 0.95))
        return np.column_stack([*moments, *sizes, now if before is None else rhat(before), now])


def summarise(result: Relabelled, probability: float, rows: int | None) -> pd.DataFrame:
    """A row for each of the first `rows` numbers, with the components' variables first."""
    names: list[str] = []
    blocks = []
    for key in sorted(judged(result.source, result.structure), key=result.structure.is_unclaimed):
        variable = result.source.variables[key]
        entries = entry_names(key, variable.coords)
        entries = entries if rows is None else entries[: max(rows - len(names), 0)]
        names += entries
        for span in threads.spans(len(entries), 64):
            before = _series(result, key, variable.values, span)
            if key in result.changed:
                blocks.append(
                    _statistics(
                        before, _series(result, key, result.changed[key], span), probability
                    )
                )
            else:
                blocks.append(_statistics(None, before, probability))
    ends = [f"{100 * q:.4g}%" for q in ((1 - probability) / 2, (1 + probability) / 2)]
    columns = ["mean", "sd", *ends, "ess_bulk", "ess_tail", "r_hat_before", "r_hat"]
    return pd.DataFrame(
        np.vstack(blocks) if blocks else None, pd.Index(names, name="parameter"), columns
    )
