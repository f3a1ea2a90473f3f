"""Maximum likelihood: `fit` and its result."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unswitch.core import threads
from unswitch.core.errors import Array, InputError, Seed, generator, listing, unknown, whole_number
from unswitch.core.result import Result
from unswitch.mixtures.em import MAX_STEPS, TOLERANCE, m_step
from unswitch.mixtures.family import Family
from unswitch.mixtures.information import MAX_PARAMETERS, standard_errors
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import Model
from unswitch.mixtures.passes import all_statistics
from unswitch.mixtures.ridges import converge
from unswitch.mixtures.starts import explore, polish

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDS = 6


def _kind(information: str) -> str:
    if information not in (kinds := ("observed", "expected")):
        raise unknown("kind of information", information, kinds)
    return information


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A maximum likelihood estimate, with its components in dictionary order."""

    mixture: Mixture
    log_likelihood: float
    converged: bool
    degenerate: bool
    steps: int
    start_log_likelihoods: Array  # where each sound start ended, on the rows that were searched
    starts: int
    model: Model
    information: str = "observed"  # behind the standard errors, unless a call names the other
    _errors: dict[str, Array] = field(default_factory=dict)

    @property
    def n_parameters(self) -> int:
        return self.model.layout.free(self.mixture.k)

    @property
    def bic(self) -> float:
        """−2 log likelihood + parameters × log n. Lower is better."""
        return self.n_parameters * math.log(self.model.n) - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def singular(self) -> bool:
        """Whether the information is singular, so that there are no standard errors."""
        return bool(np.isnan(self.error_rows()).all())

    def probabilities(self) -> Array:
        """The classification probabilities (n, K) of the data."""
        return self.mixture.classify(self.model.observations)

    def error_rows(self, kind: str | None = None) -> Array:
        """The standard errors, laid out as the mixture's rows."""
        kind = _kind(kind or self.information)
        if kind not in self._errors:
            theta = self.model.inward(self.mixture.rows)[None]
            self._errors[kind] = (
                np.full(theta.shape[1:], np.nan)
                if self.degenerate
                else standard_errors(
                    self.model, self.model.distinct, theta, expected=kind == "expected"
                )[0]
            )
        return self._errors[kind]

    def standard_errors(self, information: str | None = None) -> dict[str, Array]:
        """Each parameter's standard errors, from the "observed" or "expected" information."""
        return self.model.layout.unflatten(self.error_rows(information))

    def summary(self, information: str | None = None) -> pd.DataFrame:
        """Estimates and standard errors. The errors are NaN where the information gives none."""
        labels, components, slots = zip(*self.model.layout.entries(self.mixture.k), strict=True)
        table = pd.DataFrame(index=pd.Index(labels, name="parameter"))
        table["estimate"] = self.mixture.rows[components, slots]
        table["se"] = (
            self.error_rows(information)[components, slots] if self._has_errors() else np.nan
        )
        return table

    def _has_errors(self) -> bool:
        return self.n_parameters <= MAX_PARAMETERS

    def statements(self) -> list[str]:
        state = (
            "Degenerate" if self.degenerate else "Converged" if self.converged else "Not converged"
        )
        lines = [
            f"{state}: {self.mixture.k} {self.mixture.family.name} components fitted to "
            f"{self.model.n} observations. Log likelihood {self.log_likelihood:.3f}, BIC "
            f"{self.bic:.2f}."
        ]
        if self.degenerate:
            return [
                *lines,
                "From every start a component emptied, or collapsed onto a few points or tied "
                "values, so these estimates mean little. Use fewer components, a shared variance, "
                "or `sample`.",
            ]
        if not self.converged:
            lines.append(
                f"EM was still climbing after {self.steps} steps. Raise max_steps, or lower k."
            )
        values = self.start_log_likelihoods
        if self.starts > 1 and len(values):
            reached = int(np.sum(values > values.max() - 0.1))
            advice = " More starts may find a better one." * (reached < 2)
            lines.append(f"{reached} of {self.starts} starts reached the best maximum.{advice}")
        if 0 < len(values) <= self.starts / 2:
            lines.append(
                f"{self.starts - len(values)} starts were set aside because a component collapsed "
                "onto a few points. Look for outliers or tied values."
            )
        counts = self.mixture.rows[:, 0] * self.model.n
        if len(small := np.flatnonzero(counts < 2 * (self.n_parameters + 1) / self.mixture.k)):
            sizes = listing(f"component {k} on {counts[k]:.1f}" for k in small)
            lines.append(f"Some components rest on few observations, and may be spurious: {sizes}.")
        if not self._has_errors():
            lines.append(f"There are no standard errors above {MAX_PARAMETERS} parameters.")
        elif self.singular:
            lines.append(
                "The information is singular, so there are no standard errors: these data do not "
                "determine every parameter. Use fewer components."
            )
        elif len(edge := self.summary().query("se != se").index):
            lines.append(f"On the boundary, and so without a standard error: {listing(edge)}.")
        return lines

    def facts(self) -> dict[str, Any]:
        names = ("log_likelihood", "bic", "aic", "n_parameters", "converged", "degenerate")
        return {name: getattr(self, name) for name in names} | {"mixture": self.mixture.parameters}

    def settings(self) -> dict[str, Any]:
        return self.model.describe() | {
            "k": self.mixture.k,
            "starts": self.starts,
            "information": self.information,
        }

    def plot(self) -> Figure:
        """The fitted mixture over the data."""
        from unswitch.plots import fitted

        data, family, values = self.model.observations, self.mixture.family, self.mixture.parameters
        if self.model.layout.simplexes:
            shown = [(label, slot) for label, _, slot in self.model.layout.entries(1)[1:]]
            names = [label.partition(",")[2][:-1] for label, _ in shown]
            slots = [slot for _, slot in shown]
            pooled = m_step(
                self.model,
                all_statistics(self.model.data, np.zeros((1, self.model.n), np.int64), 1),
            )[0]
            return fitted.profiles(self.mixture.rows[:, slots], names, pooled[0, 0, slots])
        classes = self.probabilities().argmax(axis=1)
        if data.x is not None:
            terms = self.model.layout.coords(1)["term"]
            return fitted.lines(
                data.x, data.y[:, 0], classes, values["coefficient"], terms, data.names[0]
            )
        if data.y.shape[1] > 1:
            return fitted.ellipses(
                data.y, classes, values.get("mean"), values.get("covariance"), data.names
            )

        def terms_at(grid: Array) -> Array:
            return np.exp(self.mixture.log_terms(dataclasses.replace(data, y=grid[:, None])))

        return fitted.curves(data.y[:, 0], terms_at, family.discrete, data.names[0])


@threads.reproducible
def fit(
    y: Any,
    k: int,
    family: str | Family = "normal",
    *,
    x: Any = None,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
    starts: int | None = None,
    initial: Mixture | None = None,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
    information: str = "observed",
    rng: Seed = None,
) -> Fit:
    """Fit `k` components by accelerated EM from several starts, or from `initial` alone.

    `y` is an array, a pandas or Polars frame, or the path of a CSV file; `columns` chooses among
    its columns, and `x` holds covariates or names them. EM stops when three steps gain less than
    `tolerance` in log likelihood an observation.
    """
    model = Model.from_input(y, family, x=x, columns=columns, decimal=decimal)
    k, max_steps = model.check_k(k), whole_number("max_steps", max_steps)
    if not tolerance >= 0:
        raise InputError(f"tolerance must be 0 or more, not {tolerance}.")
    if initial is None:
        starts = default_starts(model, k) if starts is None else whole_number("starts", starts)
        found = explore(model, k, starts, generator(rng), max_steps, rounds=_ROUNDS * (starts > 1))
        starts = len(found.sound)
        end = polish(model, found, tolerance, max_steps)
        values = found.log_likelihood[found.sound]
    elif initial.rows.shape == (k, model.layout.size) and initial.family.name == model.family.name:
        end = converge(model, model.inward(initial.rows)[None], tolerance, max_steps).pick(0)
        starts, values = 1, np.empty(0)
    else:
        raise InputError(f"initial must be a mixture of {k} components of this family and size.")
    mixture = Mixture.from_rows(model.family, model.outward(end.theta)).sorted()
    value = float(end.log_likelihood) + model.total_log_base
    return Fit(
        mixture,
        value,
        bool(end.converged),
        not end.sound,
        int(end.steps),
        values,
        starts,
        model,
        _kind(information),
    )


def default_starts(model: Model, k: int) -> int:
    """Many starts where they are cheap, and at least twelve."""
    cost = min(model.distinct.rows, 10_000) * (len(model.distinct.pairs) + 16)
    return 1 if k == 1 else int(np.clip(2e7 / cost, 12, 20 * k))
