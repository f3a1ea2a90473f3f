"""A PyMC model (5 or 6), evaluated on the variables as its draws hold them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from unswitch.core.errors import Array, listing
from unswitch.interop.density import LogDensity, Values, count, improper, require_variables

# A value lies in a transform's range if going there and back returns it this closely. It is far
# above the rounding of saved draws, and far below the change that breaking a constraint makes.
_ROUND_TRIP = 1e-3
# Draws from a prior, to see whether a transform cuts it. A cut that all of them miss changes the
# log evidence by less than 0.002.
_PRIOR_DRAWS = 2000


def _normalises_lkj() -> bool:
    """Whether one correlation r with eta = 2 has the density 3/4 (1 − r²). In PyMC 5 it has not."""
    from pymc.distributions.multivariate import _lkj_normalizing_constant

    return bool(np.isclose(_lkj_normalizing_constant(2.0, 2).eval(), np.log(3 / 4)))


class PyMCModel:
    """Nothing is compiled until it is needed."""

    separates_prior = True
    knows_support = True

    def __init__(self, model: Any) -> None:
        self._model = model
        self._inputs = {rv: rv.type(name=rv.name) for rv in model.free_RVs}

    @property
    def rounding(self) -> float:
        import pytensor

        return float(np.finfo(pytensor.config.floatX).eps)

    def free_variables(self, values: Values) -> list[str]:
        require_variables({rv.name: rv.type.shape for rv in self._inputs}, values)
        return [rv.name for rv in self._inputs]

    def log_density(self, values: Values) -> LogDensity:
        likelihood, *priors = self._each_draw(self._terms, values)
        names = [rv.name for rv in self._inputs]
        return LogDensity.of(likelihood, dict(zip(names, priors, strict=True)))

    def derived(self, values: Values, names: list[str]) -> dict[str, Array]:
        """Deterministics, and the unconstrained values under names such as `sigma_log__`."""
        graphs = {variable.name: variable for variable in self._model.deterministics}
        for rv in self._inputs:
            if (transform := self._model.rvs_to_transforms[rv]) is not None:
                graphs[self._model.rvs_to_values[rv].name] = transform.forward(rv, *rv.owner.inputs)
        if not (wanted := [name for name in names if name in graphs]):
            return {}
        function = self._compile(self._on_values([graphs[name] for name in wanted]))
        return dict(zip(wanted, self._each_draw(function, values), strict=True))

    def component_terms(self, values: Values) -> dict[str, Array]:
        """For each observed Mixture, log(weight × density) as (m, observations..., K)."""
        names, function = self._mixtures
        return dict(zip(names, self._each_draw(function, values), strict=True)) if function else {}

    @cached_property
    def _mixtures(self) -> tuple[list[str], Callable[..., list[Array]] | None]:
        import pymc as pm
        import pytensor.tensor as pt

        graphs = {}
        for rv in self._model.observed_RVs:
            if isinstance(rv.owner.op, pm.Mixture.rv_type):
                (_, weights, *parts), data = rv.owner.inputs, self._model.rvs_to_values[rv]
                if len(parts) == 1:  # one distribution, with the components on an axis
                    logs = pm.logp(parts[0], pt.expand_dims(data, -parts[0].owner.op.ndim_supp - 1))
                else:
                    logs = pt.stack([pm.logp(part, data) for part in parts], axis=-1)
                graphs[rv.name] = pt.log(weights) + logs
        function = self._compile(self._on_values(list(graphs.values()))) if graphs else None
        return list(graphs), function

    def normalising_problem(self, values: Values) -> str | None:
        import pymc as pm

        flat = (pm.Flat.rv_type, pm.HalfFlat.rv_type)
        if names := [rv.name for rv in self._inputs if isinstance(rv.owner.op, flat)]:
            return improper(names)
        names = [rv.name for rv in self._inputs if "LKJ" in type(rv.owner.op).__name__]
        if names and not _normalises_lkj():
            return (
                "This version of PyMC has a wrong constant in the LKJ prior of "
                f"{listing(map(repr, names))}, which would shift the evidence. Upgrade PyMC."
            )
        if names := [rv.name for rv in self._inputs if self._is_narrowed(rv)]:
            return (
                f"The transform of {listing(map(repr, names))} keeps it to a part of its prior, "
                "such as an order or a range, and PyMC does not normalise that part. Remove the "
                "transform, or use pm.Truncated."
            )
        return None

    def _is_narrowed(self, rv: Any) -> bool:
        import pymc as pm
        from pymc.distributions.transforms import _default_transform

        transform = self._model.rvs_to_transforms[rv]
        default = _default_transform(rv.owner.op, rv)
        if transform is None or (
            type(transform) is type(default)
            and not isinstance(transform, pm.distributions.transforms.Interval)
        ):
            return False
        with np.errstate(all="ignore"):
            inside = pm.draw(self._in_range(rv), _PRIOR_DRAWS, random_seed=0)
        return not inside.all()

    def _in_range(self, rv: Any) -> Any:
        """Whether the variable's transform can reach its value. PyMC's densities do not check."""
        import pytensor.tensor as pt

        transform, parameters = self._model.rvs_to_transforms[rv], rv.owner.inputs
        free = transform.forward(rv, *parameters)
        back = transform.backward(free, *parameters)
        close = pt.abs(back - rv) <= _ROUND_TRIP * (1 + pt.abs(rv))
        return pt.all(close) & ~pt.any(pt.isnan(free))

    @cached_property
    def _terms(self) -> Callable[..., list[Array]]:
        """The likelihood, and then each free variable's prior."""
        import pytensor.tensor as pt
        from pymc.logprob.basic import transformed_conditional_logp

        model, free = self._model, list(self._inputs)
        logps = transformed_conditional_logp(
            free + model.observed_RVs,
            rvs_to_values=model.rvs_to_values | self._inputs,
            rvs_to_transforms=dict.fromkeys(free + model.observed_RVs),
            jacobian=False,
        )
        priors = [logp.sum() for logp in logps[: len(free)]]
        for position, rv in enumerate(free):
            if model.rvs_to_transforms[rv] is not None:
                (inside,) = self._on_values([self._in_range(rv)])
                priors[position] = pt.switch(inside, priors[position], -np.inf)
        observed = [*logps[len(free) :], *self._on_values(model.potentials)]
        return self._compile([sum((term.sum() for term in observed), pt.zeros(())), *priors])

    def _on_values(self, graphs: list[Any]) -> list[Any]:
        """The graphs with the draws and the data in place of the random variables."""
        from pymc.logprob.utils import replace_rvs_by_values

        return replace_rvs_by_values(graphs, rvs_to_values=self._model.rvs_to_values | self._inputs)

    def _compile(self, outputs: list[Any]) -> Callable[..., list[Array]]:
        function = self._model.compile_fn(
            outputs, inputs=list(self._inputs.values()), point_fn=False, on_unused_input="ignore"
        )
        function.trust_input = True
        return function

    def _each_draw(self, function: Callable[..., list[Array]], values: Values) -> list[Array]:
        arrays = [np.array(values[rv.name], rv.dtype, order="C") for rv in self._inputs]
        with np.errstate(all="ignore"):
            rows = [function(*(a[row, ...] for a in arrays)) for row in range(count(values))]
        return [np.array(column) for column in zip(*rows, strict=True)]
