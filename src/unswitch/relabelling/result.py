"""The result of `relabel`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core.errors import Array, InputError, fraction, listing, unknown
from unswitch.core.files import PathLike, check_output
from unswitch.core.result import Result
from unswitch.draws.columns import entry_names
from unswitch.draws.containers import Draws
from unswitch.draws.stamp import FORMAT
from unswitch.relabelling import verdict
from unswitch.relabelling.diagnosis import Diagnosis, judged
from unswitch.relabelling.summary import summarise
from unswitch.relabelling.terms import Structure, component_view

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from unswitch.mixtures.model import Model


@dataclass(frozen=True, repr=False, eq=False)
class Relabelled(Result):
    """Relabelled draws and a verdict: "unswitched", "resolved" or "unresolved"."""

    source: Draws
    structure: Structure
    changed: dict[str, Array]
    permutations: Array  # (chain, draw, K); K is 0 if no components were found
    margins: Array  # (chain, draw): the second-best match's cost minus the best's
    method: str
    diagnosis: Diagnosis
    still_switching: list[str]  # variables that move with the labels even now
    confusable: list[tuple[int, int]]  # pairs of components, counted from 0
    notes: list[str]
    details: dict[str, Any]  # what the method gives beyond permutations
    periods: dict[str, float]
    model: Model | None

    @cached_property
    def draws(self) -> Any:
        """The relabelled draws, in the container that came in. Files and tables give a DataTree."""
        return self.source.rebuild(self.changed)

    @property
    def verdict(self) -> str:
        if self.diagnosis.variables or self.still_switching:
            return "unresolved"
        return "resolved" if self.changed else "unswitched"

    @property
    def components(self) -> dict[str, tuple[int, ...]]:
        """Each permuted variable's component axes, counted after chain and draw."""
        return {term.key: term.axes for term in self.structure.terms if term.kind == "axes"}

    @property
    def labels(self) -> dict[str, int]:
        """Each label variable's base."""
        return {term.key: term.base for term in self.structure.terms if term.kind == "labels"}

    def statements(self) -> list[str]:
        return verdict.statements(self)

    def summary(self, probability: float = 0.95, rows: int | None = None) -> pd.DataFrame:
        """Estimates, equal-tailed intervals, ESS, and rank R-hat before and after relabelling.

        `rows` stops after that many numbers.
        """
        return summarise(self, fraction("probability", probability), rows)

    def variance_split(self) -> pd.DataFrame:
        """For method="latent": the posterior variance's two terms, and the plain optimism."""
        if "variance" not in self.details or self.model is None:
            raise InputError("The split of the variance comes from method='latent'.")
        labels, components, slots = zip(*self.model.layout.entries(self.structure.k), strict=True)
        values = self.details["variance"][components, slots]
        table = pd.DataFrame(
            values, pd.Index(labels, name="parameter"), self.details["variance_parts"]
        )
        return table.assign(optimism=1 - table["plain"] / table["latent"])

    def tables(self, rows: int | None = None) -> dict[str, pd.DataFrame]:
        tables = {"Summary": self.summary(rows=None if rows is None else rows + 1)}
        if "variance" in self.details:
            tables["Posterior variance"] = self.variance_split()
        if "estimate" in self.details:
            values = {
                label: value
                for name, array in self.details["estimate"].items()
                for label, value in zip(
                    entry_names(name, [range(n) for n in array.shape]), array.ravel(), strict=True
                )
            }
            tables["Label-free estimate"] = (
                pd.Series(values, name="estimate").rename_axis("parameter").to_frame()
            )
        return tables

    def facts(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "k": self.structure.k,
            "components": self.components,
            "labels": self.labels,
            "disagreeing_chains": [self.source.chain_names[c] for c in self.diagnosis.chains],
            "disagreeing_variables": list(
                dict.fromkeys(self.diagnosis.variables + self.still_switching)
            ),
            "confusable": self.confusable,
            "details": {
                name: v for name, v in self.details.items() if isinstance(v, int | float | str)
            },
        }

    def settings(self) -> dict[str, Any]:
        settings = {"method": self.method, "chains": self.source.chains, "draws": self.source.draws}
        return settings | ({} if self.model is None else self.model.describe())

    def save(self, path: PathLike) -> None:
        """Write netCDF or CSV, with permutations and margins in the group `relabelling`."""
        from unswitch.draws.writing import write_draws

        check_output(path, self.source.paths)
        if slashed := [v.name for v in self.source.variables.values() if "/" in v.name]:
            raise InputError(
                f"A saved variable's name cannot hold a slash. Rename {listing(slashed)}."
            )
        tree = self.draws
        if not isinstance(tree, xr.DataTree) or "posterior" not in tree.children:
            tree = xr.DataTree.from_dict(self.source.replaced(self.changed))
            tree.attrs = dict(getattr(self.draws, "attrs", {}))
        posterior = self.source.groups["posterior"]
        record = xr.Dataset(
            {
                "permutation": (("chain", "draw", "slot"), self.permutations),
                "margin": (("chain", "draw"), self.margins),
            },
            {dim: posterior[dim] for dim in ("chain", "draw")},
            {"format": FORMAT, "verdict": self.verdict, "method": self.method},
        )
        tree = tree.copy()
        if self.structure.k:
            tree["relabelling"] = xr.DataTree(record)
        write_draws(tree, path)

    def figures(self) -> dict[str, Figure]:
        titles = {
            "traces": "Traces and densities",
            "points": "All components of all draws",
            "permutations": "What each label stood for",
        }
        return {
            title: self.plot(kind)
            for kind, title in titles.items()
            if kind == "traces" or self.changed
        }

    def plot(self, kind: str = "traces", variables: list[str] | None = None) -> Figure:
        """Draw "traces" with densities, the "points" of all components, or the "permutations"."""
        from unswitch.plots import relabelled

        if kind not in (kinds := ("traces", "points", "permutations")):
            raise unknown("kind of plot", kind, kinds)
        if kind == "permutations":
            return relabelled.permutations(
                self.permutations, self.source.chain_names, self.structure.component_names()
            )
        structure, panels = self.structure, {}
        terms = {term.key: term for term in structure.steering()}
        for key in variables or list(terms or judged(self.source, structure) or self.labels)[:4]:
            if key not in structure.variables:
                raise unknown("variable", key, structure.variables)
            values = structure.variables[key].values
            if term := terms.get(key):
                before = self.source.by_chain(
                    component_view(term.expand(values, structure.k), term.axes)[..., :2]
                )
                after = np.take_along_axis(before, self.permutations[..., None], axis=2)
                for column, name in enumerate(
                    structure.feature_names(term)[: 1 + (len(terms) < 3 or kind == "points")]
                ):
                    panels[name] = before[..., column], after[..., column]
            else:
                panels[key] = (self.source.by_chain(values.reshape(len(values), -1)[:, :10]),) * 2
        return (relabelled.traces if kind == "traces" else relabelled.points)(
            panels, structure.component_names()
        )
