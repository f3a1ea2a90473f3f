"""Fitted models of other libraries: their parameters, and copies with the components reordered."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import digamma

from unswitch.core.errors import Array, InputError
from unswitch.mixtures.estimation import Fit
from unswitch.mixtures.family import Family
from unswitch.mixtures.mixture import Mixture

# The number of leading component axes of each attribute. Priors count where they are given by
# component.
_SCIKIT_LEARN = dict.fromkeys(
    (
        "weights_",
        "means_",
        "mean_precision_",
        "weight_concentration_",
        "weights_init",
        "means_init",
    ),
    1,
)
_SCIKIT_LEARN_UNTIED = dict.fromkeys(
    (
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "degrees_of_freedom_",
        "precisions_init",
    ),
    1,
)
_HMM = {
    "transmat_": 2,
    "transmat_prior": 2,
    "transmat_prior_": 2,
    "transmat_posterior_": 2,
} | dict.fromkeys(
    (
        "startprob_",
        "startprob_prior",
        "startprob_prior_",
        "startprob_posterior_",
        "means_",
        "means_prior_",
        "means_posterior_",
        "beta_prior_",
        "beta_posterior_",
        "emissionprob_",
        "emissionprob_prior_",
        "emissionprob_posterior_",
        "lambdas_",
        "weights_",
    ),
    1,
)
_HMM_UNTIED = dict.fromkeys(
    ("_covars_", "dof_prior_", "dof_posterior_", "scale_prior_", "scale_posterior_"), 1
)
_HMM_PRIORS = (
    "means_prior",
    "means_weight",
    "emissionprob_prior",
    "lambdas_prior",
    "lambdas_weight",
    "weights_prior",
)


def is_estimator(value: Any) -> bool:
    return hasattr(value, "n_components") and hasattr(value, "fit")


def _covariances(model: Any) -> Array:
    """(K, d, d), whatever form the model keeps them in."""
    k, d = model.means_.shape
    values = np.asarray(model._covars_ if hasattr(model, "transmat_") else model.covariances_)
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(values, (k, d, d))
    return values.reshape(k, -1, 1) * np.eye(d)


def parameters_of(model: Any) -> dict[str, Array]:
    """A fitted model's components under this package's names, as far as it has them."""
    if hasattr(model, "get_parameters"):  # StepMix
        found = model.get_parameters()
        return {"weight": found["weights"], "probability": found["measurement"]["pis"]}
    k, is_hmm = model.n_components, hasattr(model, "transmat_")
    if not is_hmm and not hasattr(model, "weights_"):
        raise InputError(
            f"This {type(model).__name__} is not a fitted mixture or hidden Markov model. Fit it "
            "first."
        )
    weight = np.full(k, 1 / k) if is_hmm else model.weights_
    if np.ndim(getattr(model, "means_", 0)) == 2:
        return {"weight": weight, "mean": model.means_, "covariance": _covariances(model)}
    if hasattr(model, "means_"):  # each state is a mixture, whose own labels are arbitrary
        return {"mean": np.einsum("km,kmd->kd", model.weights_, model.means_)}
    return {"emission": model.lambdas_ if hasattr(model, "lambdas_") else model.emissionprob_}


def as_mixture(fitted: Any, family: Family) -> Mixture:
    """A fitter's result as a mixture of the truth's family."""
    if isinstance(fitted, Fit | Mixture):
        values = (fitted.mixture if isinstance(fitted, Fit) else fitted).parameters
    elif isinstance(fitted, Mapping):
        values = {name: value for name, value in fitted.items() if name not in ("se", "converged")}
    elif is_estimator(fitted):
        values = parameters_of(fitted)
    else:
        raise InputError(
            f"The fitter returned a {type(fitted).__name__}, not a Mixture, a mapping or a fitted "
            "model."
        )
    if family.name == "normal" and "covariance" in values:
        values = {
            "weight": values["weight"],
            "mean": values["mean"].ravel(),
            "variance": values["covariance"].ravel(),
        }
    return Mixture(family, **values)


def _sticks(a: Array, b: Array, perm: Array) -> tuple[Array, Array]:
    """A Dirichlet process's Beta(a, b) sticks have an order.

    These sharp ones give the same predictions in another.
    """
    taken, left = digamma(a) - digamma(a + b), digamma(b) - digamma(a + b)
    weights = np.exp(taken + np.cumsum(left) - left)[perm]
    fractions = weights / (1 - np.cumsum(weights) + weights)
    return 1e15 * fractions + 1e-300, 1e15 * (1 - fractions)


def reordered(model: Any, perm: Array) -> Any:
    """A copy of a scikit-learn mixture or hmmlearn model, with components in the order `perm`."""
    if hasattr(model, "get_parameters"):
        raise InputError(
            "Align a StepMix model's arrays, from get_parameters(), and not the model."
        )
    out = copy.deepcopy(model)
    k = len(perm)
    is_hmm = hasattr(model, "transmat_")
    axes = dict(_HMM if is_hmm else _SCIKIT_LEARN)
    if getattr(model, "covariance_type", "tied") != "tied":
        axes |= _HMM_UNTIED if is_hmm else _SCIKIT_LEARN_UNTIED
    if is_hmm:
        axes |= {name: 1 for name in _HMM_PRIORS if np.ndim(vars(model).get(name)) >= 2}
        axes |= {"covars_": 1} if hasattr(model, "n_mix") else {}
    for name, count in axes.items():
        value = vars(out).get(name)
        if isinstance(value, tuple):
            vars(out)[name] = _sticks(value[0], value[1], perm)
        elif np.shape(value)[:count] == (k,) * count:
            vars(out)[name] = np.asarray(value)[np.ix_(*[perm] * count)]
    return out
