"""`study`: simulate with allocations, fit, and label the same replicates under every scheme."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unswitch import __version__
from unswitch.core import threads
from unswitch.core.errors import InputError, Seed, fraction, positive_number, whole_number
from unswitch.core.files import PathLike
from unswitch.mixtures.mixture import Mixture
from unswitch.studies.checkpoints import Checkpoints, stored_seed
from unswitch.studies.execution import run_cells, whole_seed
from unswitch.studies.replicates import Cell
from unswitch.studies.result import Study
from unswitch.studies.schemes import LATENT, Labeller, scheme_names

TOLERANCE = 1e-8
_ALPHA_DRAWS = 10


def _identity(value: Any) -> Any:
    """What tells one function or array from another, for checkpoints."""
    if value is None or not callable(value):
        return (
            None
            if value is None
            else hashlib.sha256(np.ascontiguousarray(value, float).tobytes()).hexdigest()[:16]
        )
    inner = getattr(value, "func", value)
    try:
        source = inspect.getsource(inner if inspect.isroutine(inner) else type(inner))
    except (OSError, TypeError):
        source = ""
    closure = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
    bound = [*closure, *getattr(value, "args", ()), *getattr(value, "keywords", {}).items()]
    source += repr([item for item in bound if not callable(item) and " at 0x" not in repr(item)])
    return (
        f"{getattr(inner, '__qualname__', type(inner).__name__)} "
        f"{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    )


def _grid(truth: Any, n: Any) -> tuple[list[Mixture], list[int], dict[str, list[Any]]]:
    truths = (
        {0: truth}
        if not isinstance(truth, Iterable)
        else truth
        if isinstance(truth, Mapping)
        else dict(enumerate(truth))
    )
    sizes = [whole_number("n", size) for size in (n if isinstance(n, Iterable) else [n])]
    if not truths or not all(isinstance(mixture, Mixture) for mixture in truths.values()):
        raise InputError("truth must be a Mixture, or a list or mapping of them.")
    if not sizes or len(set(sizes)) < len(sizes):
        raise InputError(f"n must be a sample size, or a list of different ones, not {n!r}.")
    if min(sizes) < (k := max(mixture.k for mixture in truths.values())):
        raise InputError(f"n is {min(sizes)}, fewer than the truth's {k} components.")
    grid = {"truth": list(truths)} if isinstance(truth, Iterable) else {}
    return list(truths.values()), sizes, grid | ({"n": sizes} if isinstance(n, Iterable) else {})


@threads.reproducible
def study(
    truth: Mixture | Sequence[Mixture] | Mapping[str, Mixture],
    n: int | Sequence[int],
    replicates: int = 1000,
    schemes: str | Sequence[str] = ("order", "risk", "latent"),
    *,
    x: Any = None,
    fitter: Callable[..., Any] | None = None,
    starts: int | None = None,
    from_truth: bool = False,
    tolerance: float = TOLERANCE,
    weight: Any = None,
    loss: Callable[..., Any] | None = None,
    level: float = 0.95,
    checkpoints: PathLike | None = None,
    executor: Any = None,
    progress: bool | None = None,
    rng: Seed = None,
) -> Study:
    """Measure an estimator's errors under each way of deciding which estimate is which component.

    Args:
        truth: A mixture. Several, or several `n`, make a grid, and add the dimension "truth" or
            "n".
        schemes: Some of "order", "dictionary", "weight", "risk", "latent", "latent_missing",
            "latent_asymptotic", "allocation" and "allocation_log"; or "all".
        x: Covariates, which stay fixed. Their rows are repeated or cut to make n.
        fitter: In place of the built-in EM, `fitter(y, k, rng)`, with `x=` if there are covariates.
            It returns a Mixture, a fitted scikit-learn or StepMix model, or a mapping of
            parameters, which may also hold "converged" and a mapping "se".
        starts: The built-in EM's random starts. `from_truth` adds the truth as one more.
        weight: In place of J in the risk scheme, a matrix over a Mixture's `rows`, flattened.
        loss: Or `loss(estimate, truth)` for one component's rows, summed over the last axis.
        checkpoints: A folder in which finished work is kept, and from which a run resumes.
        executor: A `concurrent.futures` executor or a Dask client. By default, threads.
    """
    truths, sizes, grid = _grid(truth, n)
    replicates = whole_number("replicates", replicates)
    names = scheme_names(schemes)
    level = fraction("level", level)
    if any(function is not None and not callable(function) for function in (fitter, loss)):
        raise InputError("fitter and loss must be functions.")
    cells = []
    for mixture, size in itertools.product(truths, sizes):
        design = mixture.design(x)
        model = mixture.own_model(
            None if design is None else np.resize(design, (size, design.shape[1]))
        )
        tries = max(12, 4 * mixture.k)
        if starts is not None:
            tries = whole_number("starts", starts, 1 - from_truth)
        options = (
            tries,
            from_truth,
            positive_number("tolerance", tolerance),
            _ALPHA_DRAWS * any(s in LATENT for s in names),
        )
        cells.append(
            Cell(
                mixture,
                size,
                Labeller.of(model, mixture.rows, size, weight, loss),
                names,
                fitter,
                *options,
            )
        )

    described = {
        "truth": [
            {"family": m.family.name, **dataclasses.asdict(m.family), **m.parameters}
            for m in truths
        ],
        "n": sizes,
        "replicates": replicates,
        "schemes": names,
        "starts": [cell.starts for cell in cells],
        "from_truth": from_truth,
        "tolerance": tolerance,
        "x": _identity(truths[0].design(x)),
        "fitter": _identity(fitter),
        "weight": _identity(weight),
        "loss": _identity(loss),
    }
    rng = stored_seed(checkpoints) if rng is None and checkpoints is not None else rng
    described["seed"] = seed = whole_seed(rng)
    store = (
        None
        if checkpoints is None
        else Checkpoints(checkpoints, described | {"version": __version__})
    )
    outcomes = run_cells(cells, replicates, seed, executor, store, progress)
    return Study(
        outcomes,
        grid,
        level,
        {name: value for name, value in described.items() if value is not None} | {"level": level},
    )
