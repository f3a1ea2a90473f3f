"""A mixture with given parameters."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from unswitch.core.errors import Array, InputError, Seed, generator, unknown, whole_number
from unswitch.mixtures import passes
from unswitch.mixtures.data import Observations, as_columns
from unswitch.mixtures.em import m_step
from unswitch.mixtures.family import Family
from unswitch.mixtures.information import expected_scores
from unswitch.mixtures.layout import Layout
from unswitch.mixtures.model import Model, Table, as_family
from unswitch.mixtures.observing import observe


class Mixture:
    """A mixture with given parameters, to simulate from, to evaluate, or as a study's truth.

    Parameters
    ----------
    family : str or Family
    **parameters : array
        `weight`, and the family's own, each with the component as its first axis or with one value
        for all components. Each becomes an attribute.

    Examples
    --------
    >>> import unswitch as us
    >>> counts = us.Mixture("poisson", weight=[0.3, 0.7], rate=[1, 5])
    >>> counts.probabilities([0, 8]).round(2)
    array([[0.96, 0.04],
           [0.  , 1.  ]])
    """

    family: Family
    layout: Layout
    rows: Array  # (K, 1 + D)

    def __init__(self, family: str | Family = "normal", **parameters: ArrayLike) -> None:
        self.family = as_family(family).for_values(parameters)
        self.layout = Layout(self.family.parameters())
        self.rows = self.layout.checked(parameters)
        if self.rows[:, 0].min() <= 1e-300:
            raise InputError("weight must be positive. Leave out a component of weight zero.")

    @classmethod
    def from_rows(cls, family: Family, rows: Array, layout: Layout | None = None) -> Mixture:
        """A mixture from rows (K, 1 + D) that need no checks."""
        mixture = cls.__new__(cls)
        mixture.family, mixture.rows = family, rows
        mixture.layout = layout or Layout(family.parameters())
        return mixture

    @property
    def k(self) -> int:
        return len(self.rows)

    @property
    def parameters(self) -> dict[str, Array]:
        return self.layout.unflatten(self.rows)

    def __getattr__(self, name: str) -> Array:
        if "layout" in vars(self) and name in self.layout.cells:
            return self.parameters[name]
        raise AttributeError(name)

    def __repr__(self) -> str:
        values = (
            f"{n}={np.array2string(v, precision=4, separator=', ')}"
            for n, v in self.parameters.items()
        )
        return f"Mixture({self.family.name!r}, {', '.join(values)})"

    def sorted(self) -> Mixture:
        """This mixture with its components in dictionary order."""
        return Mixture.from_rows(
            self.family, self.rows[dictionary_order(self.layout, self.rows)], self.layout
        )

    def model(self, data: Observations, component: int | None = None) -> Model:
        """A model of `data` whose frame is centred on this mixture, or on one component."""
        centre = self.rows[:, 0] @ self.rows if component is None else self.rows[component]
        return Model(self.family, data, self.family.frame(data, centre[1:]))

    def design(self, x: Table | None, n: int | None = None) -> Array | None:
        """The covariates as a checked design matrix, if the family takes them."""
        if (x is not None) != self.family.takes_covariates:
            needs = "needs covariates: give x=" if x is None else "takes no covariates"
            raise InputError(f"The {self.family.name} family {needs}.")
        design = None if x is None else self.family.design(as_columns(x, "x"))
        if design is not None and n is not None and len(design) != n:
            raise InputError(f"x has {len(design)} rows, and n is {n}.")
        return design

    def draw(self, n: int, design: Array | None, rng: np.random.Generator) -> tuple[Array, Array]:
        """Allocations first, then encoded observations (n, columns)."""
        z = np.searchsorted(np.cumsum(self.rows[:-1, 0]), rng.random(n), side="right")
        return self.family.simulate(self.rows[:, 1:], z, design, rng), z

    def simulate(
        self, n: int | None = None, *, x: Table | None = None, rng: Seed = None
    ) -> tuple[Array, Array]:
        """Draw a sample from the mixture.

        Parameters
        ----------
        n, x
            The number of observations, or else their covariates.
        rng
            A seed or a NumPy Generator.

        Returns
        -------
        observations, allocations
            The sample, and the component that each row came from, counted from 0.
        """
        design = self.design(x, n)
        y, z = self.draw(
            whole_number("n", n if design is None else len(design)), design, generator(rng)
        )
        return self.family.decode(y), z

    def log_terms(self, data: Observations) -> Array:
        """log(weight × density), (n, K). Each component has its own frame, to keep every digit."""
        terms = np.empty((len(data), self.k))
        for k in range(self.k):
            model = self.model(data, k)
            eta = model.coefficients(model.inward(self.rows[None, [k]]))[0]
            terms[:, k] = passes.log_terms(model.data, eta) + model.log_base(data.y)
        return terms

    def observe(self, y: Table, x: Table | None, names: Sequence[str] = ()) -> Observations:
        """New rows, whose columns are found by name: the mixture's own, or else `names`."""
        table = as_columns([y] if isinstance(y, Real) else y, "y")
        columns = self.layout.columns()
        terms = [name for name in columns if name != "intercept"]
        if not self.family.takes_covariates:
            names = columns or names
        elif x is None and len(table.names) > 1 and table.matches(terms):
            x = terms
        if not table.named:
            return observe(table.frame.to_numpy(), self.family, x)[1]
        chosen = names if table.matches(names) else None if x is terms else table.names
        return observe(table.frame, self.family, x, chosen)[1]

    def log_density(self, y: Table, *, x: Table | None = None) -> Array:
        """The log density of each observation.

        Parameters
        ----------
        y, x
            Observations in the form of the data, and their covariates if the family takes any.

        Returns
        -------
        array (n,)
        """
        return np.asarray(logsumexp(self.log_terms(self.observe(y, x)), axis=1))

    def density(self, y: Table, *, x: Table | None = None) -> Array:
        """The density of each observation.

        Parameters
        ----------
        y, x
            Observations in the form of the data, and their covariates if the family takes any.

        Returns
        -------
        array (n,)
        """
        return np.exp(self.log_density(y, x=x))

    def probabilities(self, y: Table, *, x: Table | None = None) -> Array:
        """Each observation's probability of belonging to each component.

        Parameters
        ----------
        y, x
            Observations in the form of the data, and their covariates if the family takes any.

        Returns
        -------
        array (n, K)
        """
        return self.classify(self.observe(y, x))

    def classify(self, data: Observations) -> Array:
        """`probabilities` for checked observations."""
        terms = self.log_terms(data)
        return np.exp(terms - logsumexp(terms, axis=1, keepdims=True))

    def complete_data_estimate(
        self, y: Table, allocations: ArrayLike, *, x: Table | None = None
    ) -> Mixture:
        """The maximum likelihood estimate, θ*, when each observation's component is known.

        Parameters
        ----------
        y, x
            Observations in the form of the data, and their covariates if the family takes any.
        allocations
            Each observation's component, counted from 0.

        Returns
        -------
        Mixture
        """
        model, z = self.model(self.observe(y, x)), np.asarray(allocations)
        if z.shape != (model.n,) or not np.isin(z, np.arange(self.k)).all():
            raise InputError(f"allocations must be {model.n} labels from 0 to {self.k - 1}.")
        stats = passes.all_statistics(model.data, z.astype(np.int64)[None], self.k)[0]
        theta, sound = m_step(model, stats)
        if not sound:
            raise InputError(
                f"The components have {np.bincount(z.astype(int), minlength=self.k).tolist()} "
                "observations, and one has too few distinct ones for an estimate."
            )
        return Mixture.from_rows(self.family, model.outward(theta))

    def own_model(self, design: Array | None) -> Model:
        """A model in this mixture's frame, for work that needs no particular observations."""
        n = 1 if design is None else len(design)
        return self.model(Observations(self.draw(n, design, np.random.default_rng(0))[0], design))

    def information(self, kind: str = "expected", *, x: Table | None = None) -> pd.DataFrame:
        """The Fisher information in one observation about the free parameters.

        Parameters
        ----------
        kind
            "expected" (J), "complete" (J_aug, when its component is known too) or "missing" (J_aug
            − J).
        x
            The covariates to average over, for a regression.

        Returns
        -------
        DataFrame
            A row and a column for each free parameter.
        """
        model = self.own_model(self.design(x))
        sums = expected_scores(model, model.inward(self.rows))
        matrices = {
            "expected": sums.outer,
            "complete": sums.outer + sums.missing,
            "missing": sums.missing,
        }
        if kind not in matrices:
            raise unknown("kind of information", kind, matrices)
        labels, basis = self.layout.tangent(self.k)
        steps = model.inward_steps(basis.T.reshape(len(labels), self.k, -1)).reshape(
            len(labels), -1
        )
        return pd.DataFrame(steps @ matrices[kind][0] @ steps.T, labels, labels)


def dictionary_order(layout: Layout, rows: Array) -> Array:
    """Permutations that sort rows (..., K, 1 + D) by their parameters in turn, the weight last."""
    slots = layout.shown
    return np.lexsort(np.moveaxis(rows[..., [0, *slots[:0:-1]]], -1, 0))
