"""A fitted mixture over its data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unswitch.core.errors import Array
from unswitch.plots.style import canvas, colour, legend, styled

_POINTS = 5000


@styled
def curves(
    y: Array, terms_at: Callable[[Array], Array], discrete: bool, name: str, counts: Array | None
) -> Figure:
    """A histogram under each component's weight × density, and their sum."""
    figure, axes = canvas(1, 1, (6, 3.4))
    axis, margin = axes[0, 0], 0.08 * np.ptp(y)
    if discrete:
        step = max(int(np.ptp(y) / 100), 1)
        grid = np.arange(y.min(), y.max() + step, step)
        edges = np.append(grid, grid[-1] + step) - 0.5
    else:
        grid = np.linspace(y.min() - margin, y.max() + margin, 1000)
        edges = np.linspace(y.min(), y.max(), int(np.clip(4 * len(y) ** 0.5, 10, 100)))
    axis.hist(y, edges, density=True, weights=counts, color="#dddddd")
    terms, marker = terms_at(grid), "." if discrete else None
    axis.plot(grid, terms.sum(axis=1), color="black", linewidth=2.2, marker=marker)
    for k, term in enumerate(terms.T):
        axis.plot(grid, term, color=colour(k), linewidth=1.3, marker=marker)
    axis.set(xlabel=name, ylabel="probability" if discrete else "density")
    legend(figure, range(terms.shape[1]))
    return figure


def _scatter(x: Array, y: Array, classes: Array, names: Sequence[str]) -> Figure:
    figure, axes = canvas(1, 1, (5.2, 4))
    some = slice(None, None, max(len(x) // _POINTS, 1))
    axes[0, 0].scatter(
        x[some], y[some], s=9, c=[colour(k) for k in classes[some]], alpha=0.6, linewidths=0
    )
    axes[0, 0].set(xlabel=names[0], ylabel=names[1])
    return figure


@styled
def ellipses(
    y: Array, classes: Array, means: Array | None, covariances: Array | None, names: Sequence[str]
) -> Figure:
    """The first two columns by most probable component, with each component's 95% ellipse."""
    figure = _scatter(y[:, 0], y[:, 1], classes, names)
    angles = np.linspace(0, 2 * np.pi, 200)
    if means is not None and covariances is not None:
        circle = np.sqrt(-2 * np.log(0.05)) * np.array([np.cos(angles), np.sin(angles)])
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            figure.axes[0].plot(
                *(mean[:2, None] + np.linalg.cholesky(covariance[:2, :2]) @ circle), color=colour(k)
            )
    legend(figure, range(classes.max() + 1 if means is None else len(means)))
    return figure


@styled
def lines(
    x: Array, y: Array, classes: Array, coefficients: Array, terms: Sequence[str], name: str
) -> Figure:
    """Each component's line in the first covariate that varies, with the others at their means."""
    shown = int(np.argmax(np.ptp(x, axis=0) > 0))
    figure = _scatter(x[:, shown], y, classes, (terms[shown], name))
    ends = np.tile(x.mean(axis=0), (2, 1))
    ends[:, shown] = x[:, shown].min(), x[:, shown].max()
    for k, coefficient in enumerate(coefficients):
        figure.axes[0].plot(ends[:, shown], ends @ coefficient, color=colour(k))
    legend(figure, range(len(coefficients)))
    return figure


@styled
def profiles(probabilities: Array, names: Sequence[str], observed: Array) -> Figure:
    """Each class's probability of each answer (K, answers), over the answers' overall shares."""
    figure, axes = canvas(1, 1, (min(4 + 0.2 * len(names), 12), 3.4))
    axis, step = axes[0, 0], max(len(names) // 50, 1)
    axis.bar(range(len(names)), observed, color="#dddddd")
    for k, row in enumerate(probabilities):
        axis.plot(row, color=colour(k), marker="o", markersize=4)
    axis.set_xticks(range(0, len(names), step), names[::step], rotation=45, ha="right")
    axis.set(ylabel="probability", ylim=(-0.02, 1.02))
    legend(figure, range(len(probabilities)))
    return figure


@styled
def criteria(table: pd.DataFrame) -> Figure:
    """A panel for each column against the index's last level, with a line for each of its first."""
    figure, axes = canvas(1, len(table.columns), (4, 3.2))
    groups = table.groupby(level=0, sort=False) if table.index.nlevels > 1 else [("", table)]
    for line, (label, rows) in enumerate(groups):
        ks = rows.index.get_level_values(-1)
        for axis, name in zip(axes[0], table.columns, strict=True):
            axis.plot(ks, rows[name], marker="o", color=colour(line), label=label)
            axis.set(xlabel="components", ylabel=f"{name.upper()} (lower is better)")
            axis.locator_params(axis="x", integer=True)
    if table.index.nlevels > 1:
        axes[0, 0].legend(title="covariance")
    return figure
