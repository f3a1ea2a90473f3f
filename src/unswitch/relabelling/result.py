"""The result of `relabel`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unswitch.core.errors import Array, InputError, fraction, listing, unknown
from unswitch.core.files import PathLike, check_output
from unswitch.core.result import Result
from unswitch.discovery.find import Basis, Found
from unswitch.draws.columns import entry_names
from unswitch.draws.containers import Draws
from unswitch.draws.stamp import read_stamp
from unswitch.relabelling import verdict
from unswitch.relabelling.aligning import Match, main_place
from unswitch.relabelling.diagnosis import Diagnosis, judged
from unswitch.relabelling.figures import panels
from unswitch.relabelling.summary import summarise
from unswitch.symmetries.actions import Action, Along, Labels
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Symmetry, as_record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from unswitch.mixtures.posterior import Posterior

_PANELS = 4


@dataclass(frozen=True, repr=False, eq=False)
class Relabelled(Result):
    """Relabelled draws and a verdict.

    Attributes
    ----------
    draws
        The relabelled draws, in the container that came in. Files and tables give a DataTree.
    verdict
        "unswitched" if the chains agree as they are, "resolved" if they agree once relabelled, and
        otherwise "unresolved".
    symmetries, basis
        What was undone, and whether it was "stated", "proved" or "inferred".
    elements
        For each symmetry, the permutations, signs or rotations of the draws, chain after chain.
    permutations, margins
        For the first mixture: (chain, draw, K), and the second-best match's extra cost.
    still_switching
        The variables that switch even now.
    confusable
        The pairs of components, counted from 0, that cannot be told apart.
    """

    source: Draws
    found: Found
    matches: Sequence[Match]
    changed: dict[str, Array]
    method: str
    diagnosis: Diagnosis
    still_switching: list[str]
    confusable: list[tuple[int, int]]

    @cached_property
    def draws(self) -> Any:
        return self.source.rebuild(self.changed)

    @property
    def verdict(self) -> str:
        if self.diagnosis.variables or self.still_switching:
            return "unresolved"
        return "resolved" if self.changed else "unswitched"

    @property
    def symmetries(self) -> list[Symmetry]:
        return list(self.found.symmetries)

    @property
    def basis(self) -> Basis:
        return self.found.basis

    @property
    def elements(self) -> list[Elements]:
        return [match.elements for match in self.matches]

    @property
    def _main(self) -> Match | None:
        return self.matches[main_place(self.found.symmetries)] if self.matches else None

    @property
    def k(self) -> int:
        """The number of components, or 0 if there is no symmetry."""
        return self._main.symmetry.k if self._main else 0

    @property
    def permutations(self) -> Array:
        nothing = Elements.identity(self.source.chains * self.source.draws, 0)
        return self.source.by_chain((self._main.elements if self._main else nothing).permutations)

    @property
    def margins(self) -> Array:
        if self._main is None:
            return np.full((self.source.chains, self.source.draws), np.inf)
        return self.source.by_chain(self._main.margins)

    @property
    def details(self) -> dict[str, Any]:
        """What the method gives beyond permutations."""
        return self._main.details if self._main else {}

    @property
    def notes(self) -> list[str]:
        """Remarks on the input, the sampler and the rule."""
        sampler = read_stamp(self.source.groups["posterior"].attrs).get("notes", [])
        return [*self.source.notes, *sampler, *(n for match in self.matches for n in match.notes)]

    @property
    def model(self) -> Posterior | None:
        """The built-in model that `sample` recorded, or that `family` described."""
        return self._main.inputs.known_model if self._main else None

    @property
    def _actions(self) -> tuple[Action, ...]:
        main = self._main
        return main.symmetry.actions if main and isinstance(main.symmetry, Permutation) else ()

    @property
    def components(self) -> dict[str, tuple[int, ...]]:
        """Each variable's component axes in the first mixture, counted after chain and draw."""
        return {str(a.site): a.axes for a in self._actions if isinstance(a, Along)}

    @property
    def labels(self) -> dict[str, int]:
        """The base of each variable of labels in the first mixture."""
        return {str(a.site): a.base for a in self._actions if isinstance(a, Labels)}

    @property
    def _component_names(self) -> list[str]:
        return self._main.inputs.components.names() if self._main else []

    def statements(self) -> list[str]:
        lines = verdict.opening(
            self.found,
            self.diagnosis,
            self.still_switching,
            self.source.chain_names,
            changed=bool(self.changed),
            method=self.method,
        )
        lines += verdict.confusion(self.confusable, self._component_names)
        if self.model is not None:
            from unswitch.mixtures.family import prior_statement

            lines.append(prior_statement(self.model.prior.describe()))
        if skipped := self.diagnosis.skipped:
            lines.append(f"Not judged, for NaN or infinite draws: {listing(skipped)}.")
        return lines + self.notes

    def summary(self, probability: float = 0.95, rows: int | None = None) -> pd.DataFrame:
        """Estimates, equal-tailed intervals, ESS, and rank R-hat before and after relabelling.

        `rows` stops after that many numbers.
        """
        return summarise(self.found, self.changed, fraction("probability", probability), rows)

    def variance_split(self) -> pd.DataFrame:
        """For method="latent": the posterior variance's two terms, and the plain optimism."""
        if "variance" not in self.details or self.model is None:
            raise InputError("The split of the variance comes from method='latent'.")
        labels, components, slots = zip(*self.model.layout.entries(self.k), strict=True)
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
            "basis": self.basis,
            "symmetries": [as_record(symmetry) for symmetry in self.symmetries],
            "k": self.k,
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
        """Write netCDF or CSV, with what was done to each draw in the group `relabelling`."""
        from unswitch.draws.writing import write_draws
        from unswitch.relabelling.saving import saved_tree

        check_output(path, self.source.paths)
        attrs = {"verdict": self.verdict, "method": self.method, "basis": self.basis}
        write_draws(saved_tree(self.source, self.changed, self.matches, attrs), path)

    def figures(self) -> dict[str, Figure]:
        titles = {"traces": "Traces and densities"}
        if self.changed:
            titles["points"] = "All components of all draws"
        if self.changed and self._actions:
            titles["permutations"] = "What each label stood for"
        return {title: self.plot(kind) for kind, title in titles.items()}

    def plot(self, kind: str = "traces", variables: Sequence[str] | None = None) -> Figure:
        """Draw "traces" with densities, the "points" of all components, or the "permutations"."""
        from unswitch.plots import relabelled

        if kind not in (kinds := ("traces", "points", "permutations")):
            raise unknown("kind of plot", kind, kinds)
        names = self._component_names
        if kind == "permutations":
            return relabelled.permutations(self.permutations, self.source.chain_names, names)
        components = self._main.inputs.components if self._main else None
        own = [str(action.site) for action in components.steering] if components else []
        shown = variables or (own or judged(self.found) or list(self.labels))[:_PANELS]
        columns = 1 + (len(own) < 3 or kind == "points")
        drawn = panels(self.source, self.changed, components, shown, columns)
        return (relabelled.traces if kind == "traces" else relabelled.points)(drawn, names)
