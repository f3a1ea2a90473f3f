"""The draws in emcee's `EnsembleSampler`, or in one of its backends."""

from __future__ import annotations

from typing import Any

import xarray as xr

from unswitch.core.errors import InputError
from unswitch.draws.stores import WALKERS_NOTE, walkers_tree


def tree_of(sampler: Any, notes: list[str]) -> xr.DataTree:
    """A variable for each of the sampler's `parameter_names`, or else one vector `theta`."""
    try:
        steps = sampler.get_chain()  # (step, walker, parameter)
    except AttributeError:
        raise InputError("This sampler has no draws yet. Call its run_mcmc method first.") from None
    names = getattr(sampler, "parameter_names", None) or {"theta": slice(None)}
    notes.append(WALKERS_NOTE)
    variables = {name: steps[:, :, positions] for name, positions in names.items()}
    return walkers_tree(variables, sampler.get_log_prob())
