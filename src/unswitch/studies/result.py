"""The results of `study` and `bootstrap`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError, listing
from unswitch.core.files import PathLike, write_csv
from unswitch.core.result import Result, plain
from unswitch.studies import measures
from unswitch.studies.execution import Outcomes
from unswitch.studies.replicates import AMBIGUOUS, DEGENERATE, FLAGS, UNCONVERGED
from unswitch.studies.schemes import SORTING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TROUBLE = {
    "local_maximum": "at a lower maximum than the truth leads to (raise starts)",
    "empty_component": "with an empty component",
}

FORMAT = 1
_PANELS = 12


@dataclass(frozen=True, repr=False, eq=False)
class Replicated(Result):
    """Replicates under several schemes. `grid` holds "truth" and "n", where several were given."""

    outcomes: list[Outcomes]
    grid: dict[str, list[Any]]
    level: float
    described: dict[str, Any]

    @property
    def schemes(self) -> tuple[str, ...]:
        return self.outcomes[0].cell.schemes

    def _table(self, measure: Callable[[Outcomes], pd.DataFrame]) -> pd.DataFrame:
        tables = [measure(outcomes) for outcomes in self.outcomes]
        keys = pd.MultiIndex.from_product(list(self.grid.values())) if self.grid else None
        return (
            tables[0] if keys is None else pd.concat(tables, keys=list(keys), names=list(self.grid))
        )

    def _dataset(self, build: Callable[[Outcomes], xr.Dataset]) -> xr.Dataset:
        parts = [build(outcomes) for outcomes in self.outcomes]
        for dim, values in reversed(self.grid.items()):
            groups = (
                parts[start : start + len(values)] for start in range(0, len(parts), len(values))
            )
            parts = [
                xr.concat(group, pd.Index(values, name=dim), data_vars="all", join="outer")
                for group in groups
            ]
        return parts[0]

    def _parameters(self, field: str, *, by_scheme: bool = True) -> xr.Dataset:
        def build(outcomes: Outcomes) -> xr.Dataset:
            truth, done = outcomes.cell.truth, outcomes.replicates
            layout, lead = truth.layout, (len(self.schemes), len(done.flags), truth.k)
            arrays = (
                {name: np.empty((*lead, *p.shape)) for name, p in layout.parameters.items()}
                if by_scheme
                else layout.unflatten(getattr(done, field))
            )
            for s in range(len(self.schemes) * by_scheme):
                for name, values in layout.unflatten(measures.labelled(outcomes, s, field)).items():
                    arrays[name][s] = values
            dims = ("scheme", "replicate") if by_scheme else ("replicate",)
            coords = layout.coords(truth.k) | ({"scheme": list(self.schemes)} if by_scheme else {})
            return xr.Dataset(
                {name: ((*dims, *layout.dims(name)), values) for name, values in arrays.items()},
                coords,
            )

        return self._dataset(build)

    @cached_property
    def estimates(self) -> xr.Dataset:
        """Each parameter as (scheme, replicate, component, ...), in the truth's order.

        A failed fit is NaN.
        """
        return self._parameters("estimate")

    @property
    def standard_errors(self) -> xr.Dataset:
        """The reported standard errors, laid out as `estimates`."""
        return self._parameters("error")

    @property
    def complete_data(self) -> xr.Dataset:
        """θ*, the estimates when the allocations are known, as (replicate, component, ...)."""
        return self._parameters("complete", by_scheme=False)

    @property
    def replicates(self) -> xr.Dataset:
        """For each replicate: what went wrong, the fitter's error, its match's margin, and α(y)."""

        def build(outcomes: Outcomes) -> xr.Dataset:
            done, errors = outcomes.replicates, np.full(len(outcomes.replicates.flags), "", object)
            errors[list(outcomes.messages)] = list(outcomes.messages.values())
            columns = {
                name: done.flags & flag > 0
                for name, flag in (FLAGS | {"ambiguous": AMBIGUOUS}).items()
            } | {"error": errors, "margin": done.margin, "alpha": done.alpha}
            return xr.Dataset({name: ("replicate", values) for name, values in columns.items()})

        return self._dataset(build)

    def counts(self) -> pd.DataFrame:
        """Troubled fits, the share of ambiguous matches, and the mean of α(y)."""
        table = self._table(measures.counts)
        return table.droplevel("fits") if self.grid else table

    def agreement(self) -> pd.DataFrame:
        """The share of replicates that each pair of schemes labels alike."""
        return self._table(measures.agreement)

    def _trouble(self) -> list[str]:
        totals = self.counts().sum()
        found = [
            f"{int(totals[name])} {_TROUBLE.get(name, name)}" for name in FLAGS if totals[name]
        ]
        if not found:
            return []
        lines = [
            f"Of {int(totals['replicates'])} replicates: {', '.join(found)}. None was redrawn, "
            "and only failed fits are left out."
        ]
        errors = Counter(
            text for outcomes in self.outcomes for _, text in sorted(outcomes.messages.items())
        )
        return lines + [f"{count} fits raised {text}" for text, count in errors.most_common(3)]

    def settings(self) -> dict[str, Any]:
        return self.described

    def save(self, path: PathLike) -> None:
        """Write the summary as CSV, or every replicate as netCDF."""
        from unswitch.draws.writing import is_csv, write_netcdf

        if is_csv(path):
            write_csv(self.summary().rename(columns={"truth": "true_value"}).reset_index(), path)
            return
        groups = {
            name: getattr(self, name)
            for name in ("estimates", "standard_errors", "complete_data", "replicates")
        }
        root = xr.Dataset(attrs={"format": FORMAT, "settings": json.dumps(plain(self.described))})
        write_netcdf(xr.DataTree.from_dict({"/": root, **groups}), path)


@dataclass(frozen=True, repr=False, eq=False)
class Study(Replicated):
    """A simulation study."""

    def summary(self, *, sound_only: bool = False) -> pd.DataFrame:
        """Each scheme's errors. `sound_only` leaves out degenerate and unconverged fits."""

        def measure(outcomes: Outcomes) -> pd.DataFrame:
            return measures.errors(
                outcomes,
                self.level,
                (outcomes.replicates.flags & (DEGENERATE | UNCONVERGED) == 0) | (not sound_only),
            )

        return self._table(measure)

    def risks(self) -> pd.DataFrame:
        """Each scheme's mean J-weighted loss n·SS, its distance from χ², and its optimism."""
        return self._table(measures.risks)

    def label_free(self) -> pd.DataFrame:
        """Risks that need no labels."""
        return self._table(measures.label_free)

    def statements(self) -> list[str]:
        count = len(self.outcomes[0].replicates.flags)
        cells = f" in each of {len(self.outcomes)} cells" * (len(self.outcomes) > 1)
        lines = [
            f"{count} replicates{cells}, labelled by {listing(self.schemes, 9)}.",
            *self._trouble(),
        ]
        if informed := [name for name in self.schemes if name not in SORTING]:
            lines.append(
                f"The labels of {listing(informed)} use the truth or the true allocations, so "
                "their errors are those of a best-case assignment, which real data do not offer."
            )
        return lines

    def tables(self, rows: int | None = None) -> dict[str, pd.DataFrame]:
        whole = self.summary().rename(columns={"truth": "true_value"})
        tables = {"Summary": whole}
        if rows is not None:  # narrow enough for a terminal
            second = [
                "mean_se",
                "mean_se_mcse",
                "coverage",
                "coverage_mcse",
                "asymptotic_sd",
                "complete_sd",
            ]
            tables = {
                "Errors": whole.loc[:, :"mse_mcse"],
                "Reported standard errors": whole[second],
            }
        return tables | {
            "Risks": self.risks(),
            "Agreement": self.agreement(),
            "Label-free risks": self.label_free(),
            "Fits": self.counts(),
        }

    def plot(self, truth: Any = None) -> Figure:
        """The error by scheme and sample size, for the first truth or a named one."""
        from unswitch.plots.estimates import errors_by_scheme

        names = self.grid.get("truth", [None])
        sizes = len(self.grid.get("n", [0]))
        if truth is not None and truth not in names:
            raise InputError(f"There is no truth {truth!r}. Choose from: {listing(names)}.")
        start = sizes * (0 if truth is None else names.index(truth))
        chosen = sorted(self.outcomes[start : start + sizes], key=lambda outcomes: outcomes.cell.n)
        mixture = chosen[0].cell.truth
        entries = mixture.layout.entries(mixture.k)
        shown = np.arange(len(entries))[
            np.unique(np.linspace(0, len(entries) - 1, _PANELS).round().astype(int))
        ]
        tables = [
            measures.errors(o, self.level, np.ones(len(o.replicates.flags), bool)) for o in chosen
        ]
        rmse, asymptotic = (
            np.array([t[c].to_numpy().reshape(len(self.schemes), -1)[:, shown] for t in tables])
            for c in ("mse", "asymptotic_sd")
        )
        labels, components, _ = zip(*(entries[i] for i in shown), strict=True)
        return errors_by_scheme(
            np.array([o.cell.n for o in chosen]),
            self.schemes,
            labels,
            components,
            np.sqrt(rmse),
            asymptotic[:, 0],
        )


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Replicated):
    """A bootstrap, with its components in the order of the original fit."""

    @property
    def ambiguous(self) -> float:
        """The share of replicates whose match is in doubt.

        Their second-best match has a loss n·SS under twice the best's, or within 6 of it.
        """
        return float(self.counts()["ambiguous"].iloc[0])

    def summary(self) -> pd.DataFrame:
        """Estimates, bias, standard errors and percentile intervals."""
        return measures.intervals(self.outcomes[0], self.level)

    def statements(self) -> list[str]:
        lines = [
            f"{self.described['replicates']} {self.described['kind']} bootstrap replicates, "
            f"labelled by {listing(self.schemes, 9)}. The match was ambiguous in "
            f"{self.ambiguous:.1%} of them."
        ]
        if self.ambiguous > 0.05:
            lines.append(
                "The components are hard to tell apart, so the intervals depend on the labels and "
                "may be too narrow."
            )
        return lines + self._trouble()

    def tables(self, rows: int | None = None) -> dict[str, pd.DataFrame]:
        return {"Summary": self.summary()} | (
            {"Agreement": self.agreement()} if len(self.schemes) > 1 else {}
        )

    def facts(self) -> dict[str, Any]:
        return dict(self.counts().to_dict("records")[0])

    def plot(self) -> Figure:
        """The replicates of each parameter under the first scheme."""
        from unswitch.plots.estimates import histograms

        mixture = self.outcomes[0].cell.truth
        rows = measures.labelled(self.outcomes[0], 0)
        slots: dict[str, int] = {
            label.replace("[0", "[k", 1): slot
            for label, _, slot in mixture.layout.entries(1)[:_PANELS]
        }
        panels: dict[str, Array] = {name: rows[..., slot] for name, slot in slots.items()}
        return histograms(panels, {name: mixture.rows[:, slot] for name, slot in slots.items()})
