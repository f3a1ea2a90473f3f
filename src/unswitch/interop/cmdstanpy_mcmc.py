"""The draws in CmdStanPy's `CmdStanMCMC`."""

from __future__ import annotations

from typing import Any

import pandas as pd
import xarray as xr

from unswitch.draws.columns import Chain, FrameRows, build_tree


def tree_of(fit: Any, notes: list[str]) -> xr.DataTree:
    """The draws after warm-up. They come from the object, which may have outlived its files."""
    draws, chains = fit.draws(), []  # (draw, chain, column)
    for position, label in enumerate(fit.chain_ids):
        table = pd.DataFrame(draws[:, position], columns=list(fit.column_names), copy=False)
        chains.append(Chain(label, f"chain {label}", FrameRows(table, f"chain {label}")))
    return build_tree(chains, notes)
