"""Mode-based labels (Yao and Lindsay)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError, real_array
from unswitch.permutations.algebra import permute
from unswitch.permutations.ties import canonical
from unswitch.rules.arrays import component_draws
from unswitch.rules.gaussian import Gaussian
from unswitch.rules.loop import Labelling, match_once

_SAME_MODE = 0.3  # in posterior standard deviations, in every coordinate


@dataclass(frozen=True, eq=False, kw_only=True)
class ModeLabelling(Labelling):
    """`minor` marks the draws that climbed to another mode than the highest."""

    minor: Array

    @property
    def minor_share(self) -> float:
        return float(self.minor.mean())


def mode_based(theta: Any, modes: Any, log_density: Any, *, margins: bool = False) -> ModeLabelling:
    """Label each draw by the posterior mode that it climbs to.

    `modes` (S, K, d) are the ends of those climbs, and `log_density` (S) their heights. A minor
    mode takes the labels that bring it nearest to the highest.
    """
    theta, modes = component_draws(theta), component_draws(modes, "modes")
    heights = real_array("log_density", log_density)
    if theta.shape != modes.shape or heights.shape != theta.shape[:1]:
        raise InputError(
            f"modes must have the shape {theta.shape}, and log_density {theta.shape[:1]}."
        )
    best = modes[[np.argmax(heights >= heights.max() - 1e-6)]]
    highest, draws = permute(best, canonical(best))[0], Gaussian(theta)
    found = match_once(Gaussian(modes, ties=theta), draws.start_at(highest), margins)
    distances = (permute(modes, found.permutations) - highest) ** 2 * draws.fitted(
        found.permutations
    ).precision
    minor = distances.max(axis=(1, 2)) > _SAME_MODE**2
    return ModeLabelling(**vars(found) | {"centre": highest}, minor=minor)
