"""Latent Bayes labels, which leave the variance within an allocation alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.permutations.algebra import permute
from unswitch.rules.arrays import component_draws
from unswitch.rules.bayes_rule import Weight, bayes
from unswitch.rules.loop import Labelling


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentLabelling(Labelling):
    """With the two terms (K, d) of Var(θ | y) = E Var(θ | z, y) + Var E(θ | z, y)."""

    within: Array
    between: Array


def latent_bayes(
    theta: Any, means: Any, weight: Weight = None, *, occupied: Any = None, margins: bool = False
) -> LatentLabelling:
    """Give each draw the labels that the Bayes rule gives its conditional mean E[θ | z, y].

    Both are (S, K, d), and each θ must be the draw that was made given that z.
    """
    theta, means = component_draws(theta), component_draws(means, "means")
    if theta.shape != means.shape:
        raise InputError(f"theta has the shape {theta.shape}, and means has {means.shape}.")
    found = bayes(means, weight, occupied=occupied, ties=theta, margins=margins)
    within = np.mean(permute(theta - means, found.permutations) ** 2, axis=0)
    return LatentLabelling(
        **vars(found), within=within, between=permute(means, found.permutations).var(axis=0)
    )
