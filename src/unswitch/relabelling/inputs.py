"""What the rules need, taken from the draws and the caller's arguments when first asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unswitch.core.errors import Array, InputError, unknown
from unswitch.draws.containers import Draws, Variable
from unswitch.relabelling.terms import Structure, component_view
from unswitch.rules.allocations import label_counts
from unswitch.rules.classification import Probabilities

if TYPE_CHECKING:
    from unswitch.mixtures.model import Model

_SPARSE_WEIGHT = 1e-3
_FORMS: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "sd": ("variance", np.square),
    "precision": ("variance", np.reciprocal),
    "cholesky": ("covariance", lambda root: root @ root.swapaxes(-1, -2)),
}


class MissingInputError(InputError):
    """A rule lacks an input."""


@dataclass
class Inputs:
    """The draws and their structure, with the arguments of `relabel` that some rules need."""

    draws: Draws
    structure: Structure
    options: Mapping[str, Any]

    def release(self) -> None:
        """Free the large arrays, before the relabelled copy is made."""
        for cached in ("_features", "model_theta", "p"):
            vars(self).pop(cached, None)

    def variable(self, name: str) -> Variable:
        if name not in self.structure.variables:
            raise unknown("variable", name, self.structure.variables)
        return self.structure.variables[name]

    @cached_property
    def _features(self) -> tuple[Array, dict[str, int]]:
        return self.structure.features()

    @property
    def ties(self) -> Array | None:
        """Values that order components whatever their labels, if there are any."""
        return self._features[0] if self._features[0].size else None

    @property
    def theta(self) -> Array:
        """(S, K, d): every component's numbers."""
        if self.ties is None:
            raise MissingInputError(
                "needs the components' parameters. Give components=, or use method='ecr'."
            )
        return self.ties

    def column_names(self, column: int) -> str:
        """The name of a column of `theta`."""
        term = [t for t in self.structure.steering() if self._features[1][t.key] <= column][-1]
        names = self.structure.feature_names(term)
        return names[(column - self._features[1][term.key]) % len(names)]

    def columns(self, name: str) -> list[int]:
        """The columns of `theta` for a variable, or for one entry such as "mu[k,0]"."""
        known: list[str] = []
        for term in self.structure.steering():
            names = self.structure.feature_names(term)
            start = self._features[1][term.key]
            if name == term.key or name in names:
                return [start + i for i, entry in enumerate(names) if name in (term.key, entry)]
            known += dict.fromkeys([term.key, *names[:3]])
        raise unknown("component variable", name, known)

    @cached_property
    def _allocations(self) -> Array | None:
        terms = [
            t
            for t in self.structure.terms
            if t.kind == "labels" and self.variable(t.key).group == "posterior"
        ]
        if not terms:
            return None
        term = max(terms, key=lambda t: self.variable(t.key).values.size)
        values = self.variable(term.key).values
        z = values.reshape(len(values), -1)
        return np.ascontiguousarray((z if z.dtype.kind in "iu" else z.astype(np.int64)) - term.base)

    @property
    def z(self) -> Array:
        """(S, n): the longest label variable, counted from 0."""
        if self._allocations is None:
            raise MissingInputError(
                "needs allocations. Keep them when sampling (allocations=True in `sample`), and if "
                "they are not found, give labels={'z': base}."
            )
        return self._allocations

    @cached_property
    def weights(self) -> Array | None:
        term = self.structure.weights()
        return (
            None if term is None else term.expand(self.variable(term.key).values, self.structure.k)
        )

    @cached_property
    def occupied(self) -> Array | None:
        """(S, K): false for a component that is empty, and so only a draw from its prior."""
        k, z, weights = self.structure.k, self._allocations, self.weights
        if (given := self.options.get("occupied")) is not None:
            if np.shape(given)[-1:] != (k,) or np.size(given) != k * len(self.theta):
                raise InputError(
                    f"occupied must have the shape (chain, draw, {k}), not {np.shape(given)}."
                )
            return np.asarray(given, bool).reshape(-1, k)
        if z is not None and z.shape[1] >= (2 if weights is not None else 10) * k:
            # The labels may cover only some observations, so a large weight overrules them.
            occupied = (label_counts(z, k) > 0) | (
                False if weights is None else weights > 10 / z.shape[1]
            )
        elif weights is not None and np.mean(weights < _SPARSE_WEIGHT) > 0.01:
            # A real small component has a steady weight. An empty one's ranges over magnitudes.
            occupied = weights >= _SPARSE_WEIGHT
            occupied |= np.log(np.maximum(weights[~occupied], 1e-300)).std() < 0.9
        else:
            return None
        return None if occupied.all() else occupied

    @cached_property
    def known_model(self) -> Model | None:
        """The built-in model that `sample` recorded, or that the caller described."""
        options = self.options
        if options.get("family") is None and "unswitch" not in self.draws.groups["posterior"].attrs:
            return None
        from unswitch.mixtures.model import Model
        from unswitch.mixtures.record import restore_model

        if options.get("family") is not None:
            reading = {name: options.get(name) for name in ("x", "columns", "decimal")}
            return Model.from_input(self.data, options["family"], **reading).with_prior(
                options.get("prior")
            )
        model = restore_model(self.draws.groups)
        whole = model is not None and {t.key for t in self.structure.terms} >= set(
            model.layout.parameters
        )
        return model if whole else None

    @property
    def model(self) -> Model:
        if self.known_model is None:
            raise MissingInputError(
                "needs the model. Give family=, data= and parameters=, as in family='normal', "
                "parameters={'weight': 'w', 'mean': 'mu', 'sd': 'sigma'}, or use draws from "
                "`sample`."
            )
        return self.known_model

    @cached_property
    def model_theta(self) -> Array:
        """(S, K, 1 + D): the draws as the model's theta."""
        layout, values = self.model.layout, {}
        sources = {name: name for name in layout.parameters} | dict(
            self.options.get("parameters") or {}
        )
        for form, key in sources.items():
            name, convert = _FORMS.get(form, (form, np.asarray))
            if (
                form == name
                and key == name
                and any(_FORMS.get(f, ("",))[0] == name for f in sources)
            ):
                continue
            if key not in self.structure.variables and key == name:
                raise InputError(f"Say which variable is the {name}: parameters={{{name!r}: ...}}.")
            array = self.variable(key).values
            for term in (t for t in self.structure.terms if t.key == key):
                array = np.moveaxis(term.expand(array, self.structure.k), term.axes[0] + 1, 1)
                array = (
                    np.exp(array) / np.exp(array).sum(1, keepdims=True)
                    if term.kind == "logits"
                    else array
                )
            values[name] = convert(array.astype(np.float64))
            if name == "variance" and "covariance" in layout.parameters:
                values["covariance"] = values.pop(name)[..., None] * np.eye(array.shape[-1])
        if "covariance" in values:
            values.pop("variance", None)
        return self.model.inward(layout.checked(values, draws=True))

    @property
    def model_z(self) -> Array:
        if self.z.shape[1] != self.model.n:
            raise MissingInputError(
                f"needs allocations for all {self.model.n} observations, not {self.z.shape[1]}."
            )
        return self.z

    @cached_property
    def data(self) -> Any:
        """The observations: the caller's, or the only variable of observed_data."""
        given = self.options.get("data")
        observed = self.draws.groups.get("observed_data")
        names = [] if observed is None else list(observed.data_vars)
        name = names[0] if given is None and len(names) == 1 else given
        if observed is not None and isinstance(name, str) and name in names:
            return observed[name].to_numpy()
        if given is None:
            raise MissingInputError(
                "needs the observations. Give data=: an array, a table or a path."
            )
        return given

    @cached_property
    def p(self) -> Probabilities:
        """The classification probabilities."""
        given = self.options.get("probabilities")
        count = self.draws.chains * self.draws.draws
        k = self.structure.k
        if given is None and self.known_model is None:
            raise MissingInputError(
                "needs classification probabilities. Give probabilities= (an array, a variable's "
                "name, or a function of the draws), or a built-in family= with data= and "
                "parameters=."
            )
        if given is None:
            return Probabilities.of_model(self.model, self.model_theta)
        if callable(given):
            posterior = self.draws.posterior
            p = Probabilities.of_function(
                lambda rows: given({n: v.values[rows] for n, v in posterior.items()}), count
            )
        elif isinstance(given, str):
            terms = [t for t in self.structure.terms if t.key == given and t.kind == "axes"]
            values = self.variable(given).values
            p = Probabilities.of(
                component_view(values, terms[0].axes if terms else (values.ndim - 2,)).swapaxes(
                    1, 2
                )
            )
        else:
            p = Probabilities.of(
                np.reshape(given, (-1, *np.shape(given)[2:])) if np.ndim(given) == 4 else given
            )
        if (p.shape[0], p.shape[2]) != (count, k):
            raise InputError(
                f"The probabilities must be (draws, n, K) = ({count}, n, {k}), not {p.shape}."
            )
        return p
