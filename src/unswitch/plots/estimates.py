"""Evidence by the number of components, and the errors of studies and bootstraps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from unswitch.core.errors import Array
from unswitch.plots.style import GREY, canvas, colour, legend, limits, styled

_MARKERS = "osD^vP*X"
_DASHES = ("-", "--", "-.", ":")


@styled
def evidence_by_k(
    ks: Array, values: Array, errors: Array, posteriors: Mapping[str, Array]
) -> Figure:
    """Log evidence with two standard errors (an open point has none), and the posterior of K."""
    figure, axes = canvas(1, 3, (3, 3))
    whole, near, bars = axes[0]
    known = np.isfinite(errors)
    for axis in (whole, near):
        axis.plot(ks, values, color=GREY, linewidth=0.8)
        axis.errorbar(
            ks[known],
            values[known],
            2 * errors[known],
            fmt="o",
            color="black",
            markersize=3.5,
            capsize=2,
        )
        axis.plot(ks[~known], values[~known], "o", color="#d55e00", fillstyle="none")
        axis.ticklabel_format(useOffset=False)
    close = values[values > values.max() - 6]
    whole.set(ylabel="log evidence")
    near.set(title="near the best", ylim=(close.min() - 0.4, close.max() + 0.4))
    (_, main), *others = posteriors.items()
    bars.bar(ks, main, color="#cccccc")
    for (name, shares), marker in zip(others, "^v", strict=False):
        bars.plot(ks, shares, marker, color="black", fillstyle="none", markersize=4, label=name)
    bars.set(ylabel="posterior probability")
    if others:
        bars.legend()
    for axis in axes[0]:
        axis.set_xlabel("components")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled
def estimators(names: Sequence[str], values: Array, errors: Array) -> Figure:
    """Each estimator's log evidence, with two standard errors."""
    figure, axes = canvas(1, 1, (5.5, 0.8 + 0.4 * len(names)))
    axis = axes[0, 0]
    axis.errorbar(
        values,
        range(len(names)),
        xerr=2 * np.nan_to_num(errors, posinf=0),
        fmt="o",
        color="black",
        capsize=3,
    )
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel="log evidence", ylim=(len(names) - 0.5, -0.5))
    axis.ticklabel_format(axis="x", useOffset=False)
    return figure


def _grid(count: int) -> tuple[Figure, Array]:
    columns = count if count <= 3 else 2 if count == 4 else 3
    figure, axes = canvas(-(-count // columns), columns, (2.9, 2.1))
    for axis in axes.ravel()[count:]:
        axis.set_axis_off()
    return figure, axes.ravel()[:count]


@styled
def errors_by_scheme(
    sizes: Array,
    schemes: Sequence[str],
    labels: Sequence[str],
    components: Sequence[int],
    rmse: Array,
    asymptotic: Array,
) -> Figure:
    """Root mean squared errors (size, scheme, entry) against n, or side by side for a single n."""
    figure, axes = _grid(len(labels))
    styles = [
        {"marker": _MARKERS[s % 8], "linestyle": _DASHES[s % 4], "fillstyle": "none"}
        for s in range(len(schemes))
    ]
    for entry, axis in enumerate(axes):
        axis.set_title(labels[entry])
        if len(sizes) == 1:
            axis.barh(schemes, rmse[0, :, entry], color=colour(components[entry]))
            axis.axvline(asymptotic[0, entry], color=GREY)
            axis.invert_yaxis()
            continue
        axis.plot(sizes, asymptotic[:, entry], color=GREY, linewidth=3, alpha=0.4)
        for s, style in enumerate(styles):
            axis.plot(
                sizes,
                rmse[:, s, entry],
                color=colour(components[entry]),
                linewidth=1,
                markersize=5,
                **style,
            )
        axis.set(xscale="log", xlabel="n", ylim=(0, None))
        axis.set_xticks(sizes, map(str, sizes))
        axis.minorticks_off()
    figure.suptitle(
        "root mean squared error; grey is the asymptotic standard error", fontsize="medium"
    )
    if len(sizes) > 1:
        handles = [Line2D([], [], color="black", linewidth=1, **style) for style in styles]  # type: ignore[arg-type]
        figure.legend(handles, schemes, loc="outside lower center", ncols=len(schemes))
    return figure


@styled
def histograms(panels: Mapping[str, Array], marks: Mapping[str, Array]) -> Figure:
    """Each parameter's replicates (R, K) by component, with a line at its reference value."""
    figure, axes = _grid(len(panels))
    for axis, (name, values) in zip(axes, panels.items(), strict=True):
        edges = np.linspace(*limits(values), 80)
        for k, column in enumerate(values.T):
            axis.hist(
                column[np.isfinite(column)],
                edges,
                color=colour(k),
                alpha=0.6,
                histtype="stepfilled",
            )
            axis.axvline(marks[name][k], color=colour(k), linewidth=0.8)
        axis.set(xlabel=name, yticks=[])
    legend(figure, range(values.shape[1]))
    return figure


@styled
def scores_by_cell(table: pd.DataFrame) -> Figure:
    """A panel for each score that has values, with two standard errors for each row."""
    names = [name for name in table.columns[::2] if table[name].notna().any()] or ["k"]
    figure, axes = canvas(1, len(names), (3, 1.2 + 0.3 * len(table)))
    labels = [", ".join(map(str, np.atleast_1d(key))) for key in table.index]
    rows = np.arange(len(table))[::-1]
    for axis, name in zip(axes[0], names, strict=True):
        axis.errorbar(table[name], rows, xerr=2 * table[f"{name}_mcse"], fmt="o", color=colour(0))
        axis.set(xlabel=name, yticks=rows, yticklabels=labels if axis is axes[0, 0] else [])
    return figure
