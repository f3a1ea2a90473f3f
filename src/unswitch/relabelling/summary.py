"""The table of estimates, intervals, ESS and rank R-hat."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.discovery.find import Found
from unswitch.draws.columns import entry_names
from unswitch.draws.rank_diagnostics import bulk_ess, rank_rhat, tail_ess
from unswitch.relabelling.diagnosis import judged
from unswitch.symmetries.actions import as_real


def _series(found: Found, key: str, values: Array) -> Array:
    """(entry, chain, draw). Angles are unwrapped about their circular mean."""
    circle = found.source.circles.get(key)
    flat = as_real((circle.about_mean(values) if circle else values).reshape(len(values), -1))
    return np.moveaxis(flat.reshape(found.source.chains, -1, flat.shape[1]), 2, 0)


def _statistics(before: Array | None, after: Array, probability: float) -> Array:
    flat = after.reshape(len(after), -1)
    with np.errstate(all="ignore"):  # constants and NaN give NaN
        now = rank_rhat(after)
        ends = np.quantile(flat, [(1 - probability) / 2, (1 + probability) / 2], axis=1)
        moments = flat.mean(axis=1), flat.std(axis=1, ddof=1), *ends
        earlier = now if before is None else rank_rhat(before)
        return np.column_stack([*moments, bulk_ess(after), tail_ess(after), earlier, now])


def summarise(
    found: Found, changed: Mapping[str, Array], probability: float, rows: int | None
) -> pd.DataFrame:
    """A row for each of the first `rows` numbers, with the components' variables first."""
    names: list[str] = []
    blocks = []
    moved = {name for symmetry in found.symmetries for name in symmetry.variables}
    for key in sorted(judged(found), key=lambda key: key not in moved):
        variable = found.source.variables[key]
        entries = entry_names(key, variable.coords)
        if variable.values.dtype.kind == "c":
            entries = [f"{entry}.{part}" for part in ("real", "imag") for entry in entries]
        entries = entries if rows is None else entries[: max(rows - len(names), 0)]
        names += entries
        before = _series(found, key, variable.values)
        after = _series(found, key, changed[key]) if key in changed else None
        for span in threads.spans(len(entries), 64):
            raw = before[span].astype(np.float64)
            new = raw if after is None else after[span].astype(np.float64)
            blocks.append(_statistics(None if after is None else raw, new, probability))
    ends = [f"{100 * q:.4g}%" for q in ((1 - probability) / 2, (1 + probability) / 2)]
    columns = ["mean", "sd", *ends, "ess_bulk", "ess_tail", "r_hat_before", "r_hat"]
    return pd.DataFrame(
        np.vstack(blocks) if blocks else None, pd.Index(names, name="parameter"), columns
    )
