"""`bootstrap`: a simulation study whose truth is a fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import InputError, Seed, fraction, positive_number, unknown, whole_number
from unswitch.mixtures.estimation import Fit
from unswitch.studies.execution import Executor, run_cells, whole_seed
from unswitch.studies.replicates import BatchedEM, Cell
from unswitch.studies.result import Bootstrap
from unswitch.studies.schemes import Labeller, scheme_names
from unswitch.studies.simulation import TOLERANCE


@threads.reproducible
def bootstrap(
    fit: Fit,
    replicates: int = 1000,
    schemes: str | Sequence[str] = "risk",
    *,
    kind: str = "nonparametric",
    starts: int = 0,
    tolerance: float = TOLERANCE,
    level: float = 0.95,
    executor: Executor | None = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Bootstrap:
    """Standard errors and intervals for a fit, from fits to resampled or simulated data.

    Parameters
    ----------
    fit : Fit
        If it was made with `weights`, a row counts as that many observations.
    replicates : int
    schemes : str or list of str
        How each replicate is labelled, as in `study`. Resampled observations get their allocations
        from the fit's class probabilities.
    kind : {"nonparametric", "parametric"}
        Resample the observations, or simulate from the fit.
    starts : int
        Random starts for EM, besides the fit itself.
    tolerance : float
        As for `fit`.
    level : float
        Of the percentile intervals.
    executor, progress, rng
        As for `study`.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> import unswitch as us
    >>> y, _ = us.Mixture(weight=[0.3, 0.7], mean=[0, 6], variance=1).simulate(300, rng=0)
    >>> table = us.bootstrap(us.fit(y, 2, rng=0), 200, rng=0).summary()
    >>> print(f"{table.loc[('risk', 'mean[0]'), 'se']:.1f}")
    0.1
    """
    if not isinstance(fit, Fit):
        raise InputError(
            f"bootstrap takes the result of `fit`, not a {type(fit).__name__}. To simulate from a "
            "Mixture, use `study`."
        )
    if fit.degenerate:
        raise InputError(
            "The fit is degenerate, so its bootstrap would mean nothing. Use fewer components."
        )
    if kind not in (kinds := ("nonparametric", "parametric")):
        raise unknown("kind of bootstrap", kind, kinds)
    replicates, level = whole_number("replicates", replicates), fraction("level", level)
    em = BatchedEM(whole_number("starts", starts, 0), True, positive_number("tolerance", tolerance))
    names, resample = scheme_names(schemes), kind == "nonparametric"
    model = fit.model.merged() if resample else fit.model.expanded()
    unanswered = np.isnan(model.observations.y)
    cell = Cell(
        fit.mixture,
        model.n,
        Labeller.of(model, fit.mixture.rows, model.n, rough=True),
        names,
        em,
        with_errors=False,
        chances=fit.mixture.classify(model.observations) if resample else None,
        unanswered=unanswered if unanswered.any() else None,
    )
    done = run_cells([cell], replicates, [(whole_seed(rng), 0)], executor, None, progress)
    own = {"kind": kind, "replicates": replicates, "extra_starts": starts, "level": level}
    return Bootstrap(done, {}, fit.settings() | own, [cell], level)
