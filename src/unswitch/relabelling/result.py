"""The result of `relabel`."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from unswitch.core import threads
from unswitch.core.errors import Array, InputError, fraction, listing, unknown
from unswitch.core.files import PathLike, check_output
from unswitch.core.result import Result
from unswitch.draws.columns import entry_names
from unswitch.draws.containers import Draws
from unswitch.draws.convergence import SHORT
from unswitch.draws.stamp import FORMAT
from unswitch.relabelling.diagnosis import Diagnosis, judged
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
    omitted: list[str]  # variables that switch but were left out of `components`
    confusable: list[tuple[int, int]]  # pairs of components, counted from 0
    notes: list[str]
    details: dict[str, Any]  # what the method gives beyond permutations
    periods: dict[str, float]
    model: Model | None

    @cached_property
    def draws(self) -> Any:
        """The relabelled draws, in the container that came in. Files give a DataTree."""
        return self.source.rebuild(self.changed)

    @property
    def verdict(self) -> str:
        if self.diagnosis.variables or self.omitted:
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

    def _headline(self) -> str:
        diagnosis, single = self.diagnosis, self.source.chains == 1
        subject = "the two halves of the one chain" if single else "the chains"
        if self.verdict == "unswitched":
            return f"unswitched: {subject} agree already, and the draws are unchanged."
        if self.verdict == "resolved":
            return f"resolved: {subject} agree after relabelling."
        if not diagnosis.variables:
            return (
                f"unresolved: {listing(self.omitted)} switched too, but was not among the "
                "components given."
            )
        names = self.source.chain_names
        strays, rest = (
            listing(names[c] for c in diagnosis.chains),
            len(names) - len(diagnosis.chains),
        )
        who = (
            f"{strays} {'disagree' if len(diagnosis.chains) > 1 else 'disagrees'} with the other "
            f"{rest}"
        )
        who = (
            f"{subject} disagree"
            if not diagnosis.chains or single
            else who
            if rest
            else f"{strays} all disagree"
        )
        when = "after relabelling" if self.changed else "and no label switching was found"
        return f"unresolved: {who} on {listing(diagnosis.variables)}, {when}."

    def _advice(self) -> list[str]:
        diagnosis, lines = self.diagnosis, []
        if self.omitted:
            lines.append(
                f"Add {listing(self.omitted)} to the components, or leave that argument out."
            )
        elif diagnosis.variables:
            if (means := diagnosis.log_densities) and diagnosis.chains and self.source.chains > 1:
                strays = (
                    f"{means[c]:.1f} in {self.source.chain_names[c]}" for c in diagnosis.chains
                )
                rest = np.delete(means, diagnosis.chains)
                others = f", against {rest.mean():.1f} in the others" if len(rest) else ""
                lines.append(f"The mean log density is {listing(strays)}{others}.")
            lines.append(
                "Labels do not explain this. A chain with a much lower log density is in a minor "
                "mode: start it elsewhere. Otherwise run longer."
                + " If this is a mixture, give its components to relabel it anyway."
                * (not self.structure.terms)
            )
        elif max(diagnosis.rhats.values(), default=1) > SHORT:
            lines.append(
                f"R-hat is above {SHORT} in places, so longer chains would give more precise "
                "estimates."
            )
        return lines

    def statements(self) -> list[str]:
        structure, lines = self.structure, [self._headline(), *self._advice()]
        if structure.terms:
            how = "Given" if structure.stated else "Found"
            ordered = dict.fromkeys([*structure.steering(), *structure.terms])
            terms = listing((term.describe(structure.variables[term.key]) for term in ordered), 12)
            lines.append(f"{how} {structure.k} components in {terms}. Method: {self.method}.")
        if self.confusable:
            names = structure.component_names()
            pairs = listing(f"{names[a]} and {names[b]}" for a, b in self.confusable)
            lines.append(
                f"These components cannot be told apart: {pairs}. Their separate "
                "summaries are too narrow and too far apart; the data may support fewer components."
            )
        if self.model is not None:
            from unswitch.mixtures.family import prior_statement

            lines.append(prior_statement(self.model.belief.describe()))
        if self.diagnosis.skipped:
            lines.append(
                f"Not judged, for NaN or infinite draws: {listing(self.diagnosis.skipped)}."
            )
        return lines + self.notes

    def summary(self, probability: float = 0.95, rows: int | None = None) -> pd.DataFrame:
        """Estimates, equal-tailed intervals, ESS, and rank R-hat before and after, for the first
        `rows` numbers.
        """
        from arviz_stats.base import array_stats

        fraction("probability", probability)
        moving = {
            name for term in self.structure.terms for name in self.structure.members(term.key)
        }
        names: list[str] = []
        blocks = []
        for key in sorted(judged(self.source, self.structure), key=lambda key: key not in moving):
            variable = self.source.variables[key]
            entries = entry_names(key, variable.coords)[
                : None if rows is None else max(rows - len(names), 0)
            ]
            names += entries
            for span in threads.spans(len(entries), 64):
                before, after = (
                    self._series(key, v, span)
                    for v in (variable.values, self.changed.get(key, variable.values))
                )
                with warnings.catch_warnings(), np.errstate(all="ignore"):
                    warnings.simplefilter("ignore")  # constants and NaN give NaN
                    flat, split = after.reshape(len(after), -1), after
                    if self.source.chains == 1:
                        before, split = (
                            v[..., : v.shape[2] // 2 * 2].reshape(len(v), 2, -1)
                            for v in (before, after)
                        )
                    rhat = array_stats.rhat(split)
                    blocks.append(
                        np.column_stack(
                            [
                                flat.mean(axis=1),
                                flat.std(axis=1, ddof=1),
                                array_stats.eti(flat, probability),
                                array_stats.ess(after),
                                array_stats.ess(after, method="tail", prob=(0.05, 0.95)),
                                array_stats.rhat(before) if key in self.changed else rhat,
                                rhat,
                            ]
                        )
                    )
        ends = [f"{100 * q:.4g}%" for q in ((1 - probability) / 2, (1 + probability) / 2)]
        columns = ["mean", "sd", *ends, "ess_bulk", "ess_tail", "r_hat_before", "r_hat"]
        return pd.DataFrame(
            np.vstack(blocks) if blocks else None, pd.Index(names, name="parameter"), columns
        )

    def _series(self, key: str, values: Array, entries: slice) -> Array:
        """(entry, chain, draw). Angles are unwrapped about their circular mean."""
        flat = values.reshape(len(values), -1)[:, entries].astype(np.float64)
        if period := self.periods.get(key):
            middle = (
                np.angle(np.exp(2j * np.pi * flat / period).mean(axis=0)) * period / (2 * np.pi)
            )
            middle = (middle - values.min()) % period + values.min()
            flat = middle + (flat - middle + period / 2) % period - period / 2
        return np.moveaxis(self.source.by_chain(flat), 2, 0)

    def variance_split(self) -> pd.DataFrame:
        """For method="latent": the two terms of the posterior variance, and the plain rule's
        optimism.
        """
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
            "disagreeing_variables": self.diagnosis.variables + self.omitted,
            "confusable": self.confusable,
            "details": {
                name: v for name, v in self.details.items() if isinstance(v, int | float | str)
            },
        }

    def settings(self) -> dict[str, Any]:
        settings = {"method": self.method, "chains": self.source.chains, "draws": self.source.draws}
        return settings | ({} if self.model is None else self.model.describe())

    def save(self, path: PathLike) -> None:
        """Write netCDF or CSV, with each draw's permutation and margin in the group
        `relabelling`.
        """
        from unswitch.draws.writing import write_draws

        check_output(path, self.source.paths)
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
        """ "traces" with densities, before and after; the "points" of all components; or
        "permutations".
        """
        from unswitch.plots import relabelled

        if kind not in (kinds := ("traces", "points", "permutations")):
            raise unknown("kind of plot", kind, kinds)
        if kind == "permutations":
            return relabelled.permutations(
                self.permutations, self.source.chain_names, self.structure.component_names()
            )
        structure, panels = self.structure, {}
        terms = {term.key: term for term in structure.steering()}
        for key in variables or list(terms or judged(self.source, structure))[:4]:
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
