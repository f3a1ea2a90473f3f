"""A NumPyro model, evaluated in the precision that JAX is set to."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.interop.density import (
    LogDensity,
    Model,
    Values,
    count,
    improper,
    require_variables,
    select,
)

_BATCH = 16  # draws a call: JAX compiles again for every other size
_Trace = dict[str, dict[str, Any]]


def numpyro_model(function: Callable[..., object], /, *args: object, **kwargs: object) -> Model:
    """A NumPyro model with its data, for `model=` in `relabel` and `evidence_from_draws`.

    Parameters
    ----------
    function
        The model, as given to `NUTS`. Discrete sites that the draws lack are summed out, as the
        sampler did.
    *args, **kwargs
        The model's arguments, as given to `MCMC.run` after the key.

    Returns
    -------
    Model
        Nothing is run or compiled until it is used.

    Examples
    --------
    >>> import unswitch as us
    >>> def mixture(y):
    ...     "Calls numpyro.sample for the parameters and for y."
    >>> model = us.numpyro_model(mixture, y=[0.1, 2.3])
    >>> model.separates_prior
    True
    """
    if not callable(function):
        raise InputError(
            f"numpyro_model takes the model's function first, not a {type(function).__name__}."
        )
    return NumPyroModel(lambda: function(*args, **kwargs))


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _log_prob(site: dict[str, Any]) -> Any:
    import jax.numpy as jnp

    logs = site["fn"].log_prob(site["value"])
    return jnp.sum(logs if site["scale"] is None else site["scale"] * logs)


class NumPyroModel:
    """`run` is the model with its arguments."""

    separates_prior = True
    knows_support = True

    def __init__(self, run: Callable[[], object]) -> None:
        self._run = run

    @property
    def rounding(self) -> float:
        import jax.numpy as jnp

        return float(jnp.finfo(jnp.result_type(float)).eps)

    def free_variables(self, values: Values) -> list[str]:
        latent = {n: site for n, site in self._first_trace(values).items() if _is_latent(site)}
        shapes = {
            name: tuple(site["fn"].shape(site["kwargs"]["sample_shape"]))
            for name, site in latent.items()
            if name in values or not site["fn"].has_enumerate_support
        }
        require_variables(shapes, values)
        return list(shapes)

    def log_density(self, values: Values) -> LogDensity:
        return LogDensity.of(*_in_batches(self._terms, values))

    def derived(self, values: Values, names: list[str]) -> dict[str, Array]:
        """The deterministic sites."""

        def compute(draw: Values) -> dict[str, Any]:
            sites = self._trace(draw).items()
            return {n: s["value"] for n, s in sites if s["type"] == "deterministic" and n in names}

        return _in_batches(_batched(compute), values)

    def component_terms(self, values: Values) -> dict[str, Array]:
        """For each observed mixture, log(weight × density) as (m, observations..., K)."""
        return _in_batches(self._mixtures, values)

    @cached_property
    def _mixtures(self) -> Callable[[Values], Any]:
        from numpyro.distributions import ExpandedDistribution, Independent

        def terms(draw: Values) -> dict[str, Any]:
            sites, found = self._trace(draw), {}
            if any(_is_latent(site) and name not in draw for name, site in sites.items()):
                return {}  # the terms would depend on a site that was summed out
            for name, site in sites.items():
                if site["type"] == "sample" and site["is_observed"]:
                    distribution = site["fn"]
                    while isinstance(distribution, ExpandedDistribution | Independent):
                        distribution = distribution.base_dist
                    if hasattr(distribution, "component_log_probs"):
                        found[name] = distribution.component_log_probs(site["value"])
            return found

        return _batched(terms)

    def normalising_problem(self, values: Values) -> str | None:
        from numpyro.distributions import ImproperUniform, MaskedDistribution

        def is_flat(distribution: Any) -> bool:
            if isinstance(distribution, ImproperUniform) or (
                isinstance(distribution, MaskedDistribution) and not np.all(distribution._mask)
            ):
                return True
            return hasattr(distribution, "base_dist") and is_flat(distribution.base_dist)

        sites = self._first_trace(values).items()
        names = [name for name, site in sites if _is_latent(site) and is_flat(site["fn"])]
        return improper(names) if names else None

    def _conditioned(self, draw: Values) -> Any:
        from numpyro import handlers

        return handlers.substitute(
            handlers.seed(self._run, 0),
            substitute_fn=lambda site: draw.get(site["name"]) if _is_latent(site) else None,
        )

    def _trace(self, draw: Values) -> _Trace:
        from numpyro import handlers

        return handlers.trace(self._conditioned(draw)).get_trace()

    def _first_trace(self, values: Values) -> _Trace:
        import jax

        try:
            return self._trace({n: jax.numpy.asarray(a[0]) for n, a in values.items()})
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The NumPyro model does not run at the first draw ({error}). Give numpyro_model "
                "the function and the arguments that these draws came from."
            ) from error

    @cached_property
    def _terms(self) -> Callable[[Values], Any]:
        import jax.numpy as jnp

        def terms(draw: Values) -> tuple[Any, dict[str, Any]]:
            sites = {n: s for n, s in self._trace(draw).items() if s["type"] == "sample"}
            priors = {name: _log_prob(sites[name]) for name in draw}
            if any(_is_latent(site) and name not in draw for name, site in sites.items()):
                likelihood = self._summed_joint(draw, sites) - sum(priors.values())
            else:
                likelihood = sum((_log_prob(s) for s in sites.values() if s["is_observed"]), 0.0)
            return likelihood, {
                name: jnp.where(jnp.all(sites[name]["fn"].support(draw[name])), logs, -jnp.inf)
                for name, logs in priors.items()
            }

        return _batched(terms)

    def _summed_joint(self, draw: Values, sites: _Trace) -> Any:
        """The log density, summed over the discrete sites that the draws lack."""
        from numpyro.contrib.funsor import config_enumerate, enum, log_density

        plates = [-frame.dim for site in sites.values() for frame in site["cond_indep_stack"]]
        summed = enum(config_enumerate(self._conditioned(draw)), -max(plates, default=0) - 1)
        return log_density(summed, (), {}, {})[0]


def _batched(function: Callable[[Values], Any]) -> Callable[[Values], Any]:
    import jax

    return jax.jit(jax.vmap(function))


def _in_batches(function: Callable[[Values], Any], values: Values) -> Any:
    """The results of `function`, which takes `_BATCH` draws at a time, joined as NumPy arrays."""
    import jax

    draws = count(values)
    padded = np.minimum(np.arange(draws + -draws % _BATCH), draws - 1).reshape(-1, _BATCH)
    parts = [function(select(values, rows)) for rows in padded]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:draws], *parts)
