"""An estimate's parameters in the truth's terms, where their families differ only in form."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from unswitch.core.errors import Array
from unswitch.mixtures.families.latent_class import Categorical
from unswitch.mixtures.family import Family
from unswitch.mixtures.mixture import Mixture


def in_layout(values: Mapping[str, Array], own: Family, truth: Mixture, k: int) -> Array | None:
    """Rows (k, 1 + D) as the truth lays them out, or None if they are other parameters.

    Parameters that `values` leaves out are NaN.
    """
    family, values = truth.family, {name: np.asarray(v, float) for name, v in values.items()}
    shapes = {name: (k, *p.shape) for name, p in truth.layout.parameters.items()}
    if {own.name, family.name} == {"normal", "mvnormal"}:
        theirs = {p.name: p.shape for p in own.parameters()}
        if np.prod(theirs["mean"]) != 1 or np.prod(shapes["mean"]) != k:
            return None
        other = {"variance": "covariance", "covariance": "variance"}
        values = {other.get(name, name): value for name, value in values.items()}
        values = {name: np.resize(value, shapes[name]) for name, value in values.items()}
    elif own.name == "categorical" and "probability" in values:
        if (chances := _by_answer(values["probability"], own, family)) is None:
            return None
        values["probability"] = chances
    elif own.name != family.name or {p.name: (k, *p.shape) for p in own.parameters()} != {
        name: shape for name, shape in shapes.items() if name != "weight"
    }:
        return None
    whole = {name: np.broadcast_to(values.get(name, np.nan), shapes[name]) for name in shapes}
    return truth.layout.flatten(whole)


def _by_answer(chances: Array, own: Family, truth: Family) -> Array | None:
    """Each item's probabilities by the truth's answers, of which a sample may have missed some."""
    assert isinstance(own, Categorical)
    if isinstance(truth, Categorical):
        wanted = truth.categories
    elif truth.name == "bernoulli":
        wanted = ((0, 1),) * truth.parameters()[0].shape[0]
    else:
        return None
    if len(wanted) != len(own.categories):
        return None
    out = np.zeros((len(chances), len(wanted), max(map(len, wanted))))
    for item, (answers, seen) in enumerate(zip(wanted, own.categories, strict=True)):
        for level, answer in enumerate(answers):
            if answer in seen:
                out[:, item, level] = chances[:, item, seen.index(answer)]
    return out if isinstance(truth, Categorical) else out[..., 1]
