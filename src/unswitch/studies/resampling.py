"""`bootstrap`: a simulation study whose truth is a fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from unswitch.core import threads
from unswitch.core.errors import InputError, Seed, fraction, positive_number, unknown, whole_number
from unswitch.mixtures.estimation import Fit
from unswitch.studies.execution import run_cells, whole_seed
from unswitch.studies.replicates import Cell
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
    executor: Any = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Bootstrap:
    """Refit to resampled rows, or with `kind="parametric"` to data simulated from the fit.

    EM starts from the fit, and from `starts` random points as well. The schemes and `executor`
    are those of `study`. Resampled rows get their allocations from the fit's probabilities.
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
    model = fit.model
    replicates = whole_number("replicates", replicates)
    level = fraction("level", level)
    unanswered = np.isnan(model.observations.y)
    cell = Cell(
        fit.mixture,
        model.n,
        Labeller.of(model, fit.mixture.rows, model.n),
        scheme_names(schemes),
        fitter=None,
        starts=whole_number("starts", starts, 0),
        from_truth=True,
        tolerance=positive_number("tolerance", tolerance),
        with_errors=False,
        chances=fit.probabilities() if kind == "nonparametric" else None,
        unanswered=unanswered if unanswered.any() else None,
    )
    outcomes = run_cells([cell], replicates, whole_seed(rng), executor, None, progress)
    return Bootstrap(
        outcomes,
        {},
        level,
        fit.settings()
        | {"kind": kind, "replicates": replicates, "extra_starts": starts, "level": level},
    )
