"""Classification probabilities from a user's model that observes a mixture distribution."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.proof.trials import model_values, unrounded
from unswitch.interop.density import Model, Values, select
from unswitch.relabelling.inputs import Inputs
from unswitch.rules.classification import Probabilities
from unswitch.symmetries.actions import Along

_UNCHANGED = 1e-9  # in a log density, for the same numbers in another place of a batch


def _columns(
    terms: Callable[[Values], Array], values: Values, action: Along, k: int
) -> Array | None:
    """Which of the mixture's terms belongs to each component, if each has exactly one.

    A model may list its components in any order. So each in turn takes its values from another
    draw, and the term that changes is its own.
    """
    trial = select(values, [0] * (k + 1))
    new, other = action.site.read(trial).copy(), action.site.read(select(values, [-1]))
    here, there = (np.moveaxis(own, action.axes[0] + 1, 1) for own in (new, other))
    for slot, position in enumerate(np.delete(np.arange(here.shape[1]), action.fixed)):
        here[slot + 1, position] = there[0, position]
    logs = terms(trial | action.site.written(trial, new))
    changed = ~np.isclose(logs[1:], logs[:1], _UNCHANGED, _UNCHANGED).all(axis=1)
    one_each = (
        logs.shape[2] == k and (changed.sum(axis=0) == 1).all() and (changed.sum(axis=1) == 1).all()
    )
    return changed.argmax(axis=1) if one_each else None


def model_probabilities(inputs: Inputs, model: Model) -> Probabilities | None:
    """The probabilities, if exactly one observed mixture has this symmetry's components."""
    mixtures = getattr(model, "component_terms", None)
    if mixtures is None:
        return None
    values = model_values({key: v.values for key, v in inputs.draws.posterior.items()}, model)
    actions = [
        action
        for action in inputs.components.steering
        if isinstance(action, Along)
        and len(action.axes) == 1
        and values.keys() >= set(action.site.variables)
    ]

    def terms_of(name: str) -> Callable[[Values], Array]:
        def terms(draws: Values) -> Array:
            logs = np.asarray(mixtures(unrounded(draws))[name], np.float64)
            return logs.reshape(len(logs), -1, logs.shape[-1])

        return terms

    found = []
    for terms in map(terms_of, mixtures(unrounded(select(values, [0])))):
        tried = (_columns(terms, values, action, inputs.components.k) for action in actions)
        if (columns := next((own for own in tried if own is not None), None)) is not None:
            found.append((terms, columns))
    if len(found) != 1:
        return None
    ((terms, columns),) = found

    def probabilities(rows: slice | Array) -> Array:
        logs = terms(select(values, rows))[..., columns]
        return np.asarray(np.exp(logs - np.logaddexp.reduce(logs, axis=2, keepdims=True)))

    return Probabilities.of_function(probabilities, inputs.draws.chains * inputs.draws.draws)
