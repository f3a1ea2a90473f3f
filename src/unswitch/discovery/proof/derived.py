"""Derived variables, computed again from the relabelled draws by the model that made them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.proof.trials import model_values, unrounded
from unswitch.draws.containers import Variable
from unswitch.interop.density import Model, Values, select
from unswitch.rules.loop import spread_rows

_COMPARED = 32  # draws at which the model must give back what was saved
# As shares of a variable's size. The first allows for draws saved to five figures, or computed in
# single precision; the second for the model's own rounding, on the same numbers in another order.
_AS_SAVED, _UNCHANGED = 2e-3, 1e-6


def recompute(model: Model, variables: Mapping[str, Variable], moved: Values) -> dict[str, Array]:
    """The values of each derived variable that the model can compute, once `moved` is applied.

    `variables` are those of every group of draws. One is taken to be the model's only if the model
    gives back its saved values from the draws as they came. One that the move leaves unchanged is
    returned as it was saved, and so are the draws that did not move.
    """
    posterior = {key: v.values for key, v in variables.items() if v.group == "posterior"}
    before = model_values(posterior, model)
    after = {name: moved.get(name, values) for name, values in before.items()}
    others = {
        key: variable
        for key, variable in variables.items()
        if key not in before and variable.values.dtype.kind in "fiubc" and variable.rows is None
    }
    differs = [(after[n] != v).reshape(len(v), -1).any(axis=1) for n, v in before.items()]
    if not others or not len(rows := np.flatnonzero(np.any(differs, axis=0))):
        return {}
    few = rows[spread_rows(len(rows), _COMPARED)]
    both = {name: np.concatenate([before[name][few], after[name][few]]) for name in before}
    computed = model.derived(unrounded(both), sorted({v.name for v in others.values()}))
    found, changing = {}, []
    for key, variable in others.items():
        if variable.name in computed:
            old, new = np.split(computed[variable.name], 2)
            if _agree(old, variable.values[few], _AS_SAVED):
                found[key] = variable.values
                changing += [] if _agree(new, old, _UNCHANGED) else [key]
    if changing:
        names = sorted({others[key].name for key in changing})
        computed = model.derived(unrounded(select(after, rows)), names)
        for key in changing:
            found[key] = found[key].copy()
            found[key][rows] = computed[others[key].name]
    return found


def _agree(first: Array, second: Array, share: float) -> bool:
    if first.shape != second.shape:
        return False
    size = np.abs(np.where(np.isfinite(second), second * 1.0, 0)).mean(axis=0)
    return bool(np.isclose(first, second, share, share * size + 1e-12, equal_nan=True).all())
