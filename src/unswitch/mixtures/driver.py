"""From starts to the maximum likelihood estimate: the one driver of all fits."""

from __future__ import annotations

import numpy as np

from unswitch.core.errors import Array
from unswitch.mixtures import ridges
from unswitch.mixtures.em import MAX_STEPS, TOLERANCE, climb
from unswitch.mixtures.information import MAX_PARAMETERS
from unswitch.mixtures.maxima import Climbs
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import Data

# Steps of EM between attempts on a ridge. On few rows EM's steps are far cheaper than the ridge's.
_STRETCH_ON_MANY_ROWS, _STRETCH = 60, 2000
_FINALISTS = 8
_BRISK = 15  # EM that converges in fewer steps met no ridge


def converge(
    model: Model, data: Data, theta: Array, tolerance: float = TOLERANCE, max_steps: int = MAX_STEPS
) -> Climbs:
    """`climb` from theta (samples, starts, K, 1 + D), and follow a ridge wherever EM is slow."""
    if model.layout.free(theta.shape[2]) > MAX_PARAMETERS:
        return climb(model, data, theta, tolerance, max_steps)
    many = data.rows > ridges.MANY_ROWS
    stretch = _STRETCH_ON_MANY_ROWS if many else _STRETCH
    ends = climb(model, data, theta, tolerance, min(stretch, max_steps))
    # On many rows, the small gains of a slow EM do not show that the top is near.
    doubtful = ~ends.converged | (many & (ends.steps >= _BRISK))
    for sample, start in np.argwhere(doubtful & np.isfinite(ends.log_likelihood)):
        own, end = data.sample(sample), ends.pick((sample, start))
        while (steps := int(end.steps)) < max_steps:
            point = end.theta
            if end.sound:
                point, more = ridges.follow(model, own, point, tolerance / 100, max_steps - steps)
                steps += more
            most = max(min(stretch, max_steps - steps), 2)
            end = climb(model, own, point[None, None], tolerance, most).pick((0, 0))
            end = end._replace(steps=end.steps + steps)
            if end.converged or not np.isfinite(end.log_likelihood):
                break
        ends.put((sample, start), end)
    return ends


def finish(
    model: Model,
    data: Data,
    found: Climbs,
    finalists: int = 1,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
) -> Climbs:
    """For each sample, the best of loose maxima (samples, starts) once they are converged.

    The best `finalists` are converged. If they all collapse on the way, the next take their place.
    """
    order, samples = found.best(found.sound.shape[1]), np.arange(len(found.sound))

    def best_of(some: Array, ranks: slice) -> Climbs:
        theta = found.theta[some[:, None], order[some, ranks]]
        ends = converge(model, data.sample(some), theta, tolerance, max_steps)
        return ends.pick((np.arange(len(some)), ends.best()[:, 0]))

    best = best_of(samples, slice(finalists))
    for rank in range(finalists, order.shape[1]):
        hopeful = np.flatnonzero(~best.sound & found.sound[samples, order[:, rank]])
        if not len(hopeful):
            break
        best.put(hopeful, best_of(hopeful, slice(rank, rank + 1)))
    return best


def summit(model: Model, found: Climbs, tolerance: float, max_steps: int, margin: float) -> Climbs:
    """The best of a search's loose maxima on all the data. Those within `margin` may overtake."""
    found = found.pick(found.distinct())
    found = found.pick(found.sound) if found.sound.any() else found
    most = _FINALISTS if model.distinct.rows <= ridges.MANY_ROWS else 2
    finalists = max(min(int(np.sum(found.height >= found.height[0] - margin)), most), 1)
    return finish(model, model.distinct, found.pick(None), finalists, tolerance, max_steps).pick(0)
