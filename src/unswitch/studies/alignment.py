"""`align`: risk-based matching for estimates that were made elsewhere."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unswitch import rules
from unswitch.core.errors import AmbiguousError, Array, InputError, listing, real_array, unknown
from unswitch.core.result import Result
from unswitch.draws.columns import entry_names, variables_of
from unswitch.draws.containers import Variable
from unswitch.draws.tables import numbers_of, read_table
from unswitch.mixtures.estimation import Fit
from unswitch.mixtures.information import expected_scores
from unswitch.mixtures.mixture import Mixture
from unswitch.permutations.algebra import identity, permute
from unswitch.permutations.quadratic import best_match
from unswitch.relabelling import stated
from unswitch.relabelling.following import Follower, readings
from unswitch.relabelling.terms import Structure, Term, numbered
from unswitch.studies.estimators import is_estimator, parameters_of, reordered

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INFORMED_SIZE = 150  # numbers in a mixture, up to which the weight is its information


@dataclass(frozen=True, repr=False, eq=False)
class Alignment(Result):
    """Aligned estimates, in the form in which they came, and the permutations (R, K)."""

    estimates: Any
    permutations: Array
    values: dict[str, Array]  # the aligned component variables, (R, K, ...)
    skipped: int

    def summary(self) -> pd.DataFrame:
        """The mean and standard deviation of each aligned number."""
        names = [
            n
            for key, v in self.values.items()
            for n in entry_names(key, [range(size) for size in v.shape[1:]])
        ]
        frame = pd.DataFrame(
            np.hstack([v.reshape(len(v), -1) for v in self.values.values()]), columns=names
        )
        return frame.agg(["mean", "std"]).T.rename(columns={"std": "sd"}).rename_axis("parameter")

    def statements(self) -> list[str]:
        moved = int((self.permutations != np.arange(self.permutations.shape[1])).any(axis=1).sum())
        lines = [
            f"Reordered {moved} of {len(self.permutations)} estimates, in "
            f"{listing(self.values, 12)}."
        ]
        return lines + [
            f"{self.skipped} estimates have missing values, and were left as they were."
        ] * (self.skipped > 0)

    def plot(self) -> Figure:
        from unswitch.plots.estimates import histograms

        panels = {
            key: v.reshape(*v.shape[:2], -1)[..., 0].astype(float)
            for key, v in list(self.values.items())[:12]
        }
        return histograms(panels, {key: np.nanmean(v, axis=0) for key, v in panels.items()})


def _variable(name: str, values: Any) -> Variable:
    array = np.asarray(values)
    dims = tuple(f"{name}_dim_{axis}" for axis in range(array.ndim - 1))
    return Variable(
        "posterior", name, array, dims, tuple(np.arange(size) for size in array.shape[1:])
    )


def _structure(arrays: Mapping[str, Any]) -> Structure:
    structure = Structure({name: _variable(name, values) for name, values in arrays.items()})
    if len({v.values.shape[:1] for v in structure.variables.values()}) != 1:
        raise InputError(
            "Every array of estimates needs the same number of replicates on its first axis."
        )
    for pattern, members in numbered(structure.variables).items():
        structure.stack(pattern, members)
    return structure


def _table_arrays(
    table: pd.DataFrame, source: str = ""
) -> tuple[dict[str, Array], dict[str, list[Any]]]:
    """A table's columns of numbers as arrays, and the columns behind each."""
    arrays, columns = {}, {}
    for name, (axes, positions) in variables_of([str(c) for c in table.columns]).items():
        own = list(table.columns[positions])
        if (
            axes
            or table[own[0]].dtype.kind in "fiu"
            or pd.to_numeric(table[own[0]], errors="coerce").notna().mean() > 0.5
        ):
            arrays[name] = np.column_stack([numbers_of(table[c], source) for c in own]).reshape(
                len(table), *map(len, axes)
            )
            columns[name] = own
    return arrays, columns


def _values(model: Any) -> dict[str, Array]:
    return (
        parameters_of(model)
        if is_estimator(model)
        else (model.mixture if isinstance(model, Fit) else model).parameters
    )


def _reference(to: Any) -> tuple[dict[str, Array], Mixture | None]:
    """A reference's values by name, and the mixture whose information weighs them, if it is one."""
    if isinstance(to, str | os.PathLike | pd.DataFrame | pd.Series):
        table = (
            to.to_frame().T
            if isinstance(to, pd.Series)
            else to
            if isinstance(to, pd.DataFrame)
            else read_table(to)
        )
        if len(table) != 1:
            raise InputError(f"The reference must have one row, not {len(table)}.")
        variables = _structure(_table_arrays(table)[0]).variables
        return {key: v.values[0] for key, v in variables.items() if v.dims}, None
    if is_estimator(to) or isinstance(to, Fit | Mixture):
        values, mixture = _values(to), to.mixture if isinstance(to, Fit) else to
        if is_estimator(to):
            mixture = Mixture("mvnormal", **values) if "covariance" in values else None
        usable = (
            mixture is not None
            and mixture.rows.size <= _INFORMED_SIZE
            and not mixture.family.takes_covariates
        )
        return values, mixture if usable else None
    return {
        name: real_array(name, value)
        for name, value in (to if isinstance(to, Mapping) else {"theta": to}).items()
    }, None


def _key(structure: Structure, name: str) -> str | None:
    """The variable or stack that a reference's name means, such as "mean_{k}" for "mean"."""
    spellings = {re.sub(r"[_.#]?\{k\}", "", key).lower(): key for key in structure.variables}
    return name if name in structure.variables else spellings.get(name.lower())


def _match(
    structure: Structure, to: Any, components: Any, all_components: bool
) -> tuple[Array, Array]:
    """Fill the structure's terms, and return the permutations and which rows could be matched."""
    values, mixture = ({}, None) if to is None else _reference(to)
    keys = {name: key for name in values if (key := _key(structure, name))}
    for name in values.keys() - keys.keys() if mixture is None or not keys else ():
        raise unknown("variable among the estimates named", name, structure.variables)
    if components is not None:
        structure.terms = stated.component_terms(structure, components)
    else:
        chosen = (
            keys.values()
            if keys and not all_components
            else [key for key, v in structure.variables.items() if v.dims]
        )
        structure.terms = [Term(key) for key in chosen]
    lengths = {
        structure.variables[t.key].values.shape[1:][a : a + 1]
        for t in structure.terms
        for a in t.axes
    }
    if len(lengths) != 1 or not min(lengths):
        raise InputError(
            "The estimates have no one component axis. Name their variables and axes in "
            "components=."
        )
    (structure.k,) = lengths.pop()

    steering = replace(
        structure, terms=[t for t in structure.terms if t.key in keys.values() or not keys]
    )
    for name, key in keys.items():
        if np.size(values[name]) != structure.variables[key].values[0].size or key not in [
            t.key for t in steering.terms
        ]:
            raise InputError(
                f"The reference's {name} has the shape {np.shape(values[name])}, which does not "
                f"fit the component variable {key}."
            )
    theta = steering.features()[0]
    whole, perms = np.isfinite(theta).all(axis=(1, 2)), identity(len(theta), structure.k)
    if not whole.any():
        raise InputError("Every estimate has missing values.")
    if not keys:
        perms[whole] = rules.bayes(theta[whole]).permutations
    elif mixture is not None and len(keys) == len(values):
        model = mixture.own_model(None)
        rows = mixture.layout.flatten(
            {
                n: structure.variables[key].values[whole].reshape(-1, *values[n].shape)
                for n, key in keys.items()
            }
        )
        centre = model.inward(mixture.rows)
        perms[whole] = best_match(
            model.inward(rows), centre, expected_scores(model, centre).outer[0]
        )
    # The reference counts as one more estimate, so that even a single one has a spread to be scaled
    # by.
    else:
        own = {
            key: replace(
                v := structure.variables[key],
                values=np.reshape(values[n], (1, *v.values.shape[1:])),
            )
            for n, key in keys.items()
        }
        centre = replace(steering, variables=own).features()[0]
        perms[whole] = rules.pivot(np.concatenate([centre, theta[whole]]), centre[0]).permutations[
            1:
        ]
    return perms, np.asarray(whole)


def _add_followers(structure: Structure, perms: Array, rows: Array) -> None:
    """Other variables with an axis of length K, such as standard errors, move if the estimates show
    that they do.
    """
    follower = Follower(structure, rows, perms[rows], {}, set())
    for key in structure.unclaimed():
        variable = structure.variables[key]
        if key not in structure.unclaimed() or not any(
            t.kind == "axes" for t in readings(key, variable, structure.k, None)
        ):
            continue
        options = [t for t in follower.decide(key).readings if t is None or t.kind == "axes"]
        if len(options) > 1:
            raise AmbiguousError(
                f"The estimates cannot tell whether {key!r} belongs to the components. Give "
                "components= with every variable that does, such as "
                f"{[t.key for t in structure.terms] + [key]}."
            )
        structure.terms += filter(None, options)


def alignment(
    estimates: Any, to: Any = None, components: Any = None, decimal: str | None = None
) -> Alignment:
    """`align`, with the permutations and a summary."""
    source = str(estimates) if isinstance(estimates, str | os.PathLike) else ""
    estimates = read_table(source, decimal) if source else estimates
    models = estimates if isinstance(estimates, list | tuple) else [estimates]
    of_models = bool(models) and all(
        is_estimator(m) or isinstance(m, Fit | Mixture) for m in models
    )
    if of_models:
        each = [_values(model) for model in models]
        if len({tuple((name, v.shape) for name, v in values.items()) for values in each}) > 1:
            raise InputError(
                "The models must be of one kind, with the same number of components and features."
            )
        arrays = {name: np.stack([values[name] for values in each]) for name in each[0]}
    elif isinstance(estimates, pd.DataFrame):
        arrays, columns = _table_arrays(estimates, source)
    elif isinstance(estimates, Mapping):
        arrays = dict(estimates)
    else:
        arrays, single = (
            {"theta": np.asarray(estimates, float)},
            np.shape(estimates) == np.shape(getattr(to, "rows", to)),
        )
        to = to.rows if isinstance(to, Mixture) else to
        arrays["theta"] = arrays["theta"][None] if single else arrays["theta"]

    structure = _structure(arrays)
    perms, whole = _match(structure, to, components, of_models)
    if components is None and not np.array_equal(perms, identity(*perms.shape)):
        _add_followers(structure, perms, np.flatnonzero(whole)[:2000])
    changed = structure.apply(perms)
    if of_models:
        mixtures = [m.mixture if isinstance(m, Fit) else m for m in models]
        moved = [
            reordered(m, p) if is_estimator(m) else Mixture.from_rows(m.family, m.rows[p])
            for m, p in zip(mixtures, perms, strict=True)
        ]
        aligned: Any = moved if models is estimates else moved[0]
    elif isinstance(estimates, pd.DataFrame):
        aligned = estimates.copy()
        for name, values in changed.items():
            aligned[columns[name]] = values.reshape(len(values), -1)
    else:
        aligned = (
            {**arrays, **changed}
            if isinstance(estimates, Mapping)
            else changed["theta"].reshape(np.shape(estimates))
        )
    shown = {
        t.key: np.moveaxis(
            permute(structure.variables[t.key].values, perms, t.axes), t.axes[0] + 1, 1
        )
        for t in structure.terms
    }
    return Alignment(aligned, perms, shown, int(np.sum(~whole)))


def align(
    estimates: Any,
    to: Any = None,
    *,
    components: Any = None,
    decimal: str | None = None,
    return_permutations: bool = False,
) -> Any:
    """A copy of `estimates` with the components of each in the order of the reference `to`.

    `estimates` is an array (R, K, ...), a mapping of such arrays, a table or CSV file with a row
    for each replicate and columns such as mean[1] or mean1, or one or more Mixtures, fitted
    scikit-learn mixtures or hmmlearn models. `to` is one of the same, a Mixture, or a mapping of
    some variables to values; with none, the estimates are aligned with each other.

    A mixture's information weighs the match. Otherwise each number is scaled by its own spread.
    """
    found = alignment(estimates, to, components, decimal)
    return (found.estimates, found.permutations) if return_permutations else found.estimates
