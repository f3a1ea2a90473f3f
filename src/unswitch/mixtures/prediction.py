"""The classes of new observations, under draws from a posterior."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp, softmax

from unswitch.core import threads
from unswitch.core.errors import Array
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import Model, Table

_TERMS = 2**21  # held at once


@threads.reproducible
def predictive_probabilities(model: Model, theta: Array, y: Table, x: Table | None = None) -> Array:
    """P(class | a new row, the data) as (rows, K), from relabelled draws theta (S, K, 1 + D).

    That is each class's share of the posterior predictive density at the row.
    """
    centre = Mixture.from_rows(model.family, model.outward(theta.mean(axis=0)), model.layout)
    new = centre.observe(y, x, model.observations.names)
    eta = model.coefficients(theta)

    def work(span: slice) -> Array:
        rows = new.take(span)
        statistics = model.data_from(model.features(rows.y, rows.x)).statistics()
        return np.asarray(softmax(logsumexp(eta @ statistics, axis=0), axis=0).T)

    step = _TERMS // max(eta[..., 0].size, eta.shape[-1])
    return np.concatenate(threads.run(work, threads.spans(len(new), step)))
