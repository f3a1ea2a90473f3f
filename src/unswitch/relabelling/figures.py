"""Which numbers of a result are drawn, before and after."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from unswitch.core.errors import Array, unknown
from unswitch.draws.containers import Draws
from unswitch.relabelling.components import Components
from unswitch.symmetries.actions import as_real

_LINES = 10


def panels(
    draws: Draws,
    changed: Mapping[str, Array],
    components: Components | None,
    variables: Sequence[str],
    columns: int,
) -> dict[str, tuple[Array, Array]]:
    """Each panel's (chain, draw, K), before and after. A variable gives up to `columns`."""
    before = {key: variable.values for key, variable in draws.variables.items()}
    actions = {str(a.site): a for a in components.steering} if components else {}
    found = {}
    for name in variables:
        if components and name in actions:
            raw, new = (
                np.real(components.view(actions[name], v)) for v in (before, {**before, **changed})
            )
            for column, title in enumerate(components.entry_names(actions[name])[:columns]):
                found[title] = draws.by_chain(raw[..., column]), draws.by_chain(new[..., column])
        elif name in before:
            raw, new = (
                draws.by_chain(as_real(values.reshape(len(values), -1))[:, :_LINES])
                for values in (before[name], changed.get(name, before[name]))
            )
            found[name] = raw, new
        else:
            raise unknown("variable", name, before)
    return found
