"""The draws in NumPyro's `MCMC`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from unswitch.core.errors import InputError
from unswitch.draws.stores import chains_tree

_STATISTICS = {
    "accept_prob": "acceptance_rate",
    "adapt_state.step_size": "step_size",
    "diverging": "diverging",
    "energy": "energy",
    "num_steps": "n_steps",
}


def tree_of(mcmc: Any, notes: list[str]) -> xr.DataTree:
    """The samples by chain, with the statistics that the run collected."""
    if mcmc.last_state is None:
        raise InputError("This MCMC has no draws yet. Call its run method first.")
    samples = mcmc.get_samples(group_by_chain=True)
    samples = samples if isinstance(samples, Mapping) else {"theta": samples}
    fields = mcmc.get_extra_fields(group_by_chain=True)
    statistics = {
        ours: np.asarray(fields[its]) for its, ours in _STATISTICS.items() if its in fields
    }
    if "potential_energy" in fields:
        statistics["lp"] = -np.asarray(fields["potential_energy"])
    variables = {name: np.asarray(values) for name, values in samples.items()}
    return chains_tree(variables, statistics)
