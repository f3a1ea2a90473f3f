"""Draws before and after relabelling. A panel is a pair of arrays (chain, draw, K).

A draw that is NaN is not drawn, and a component whose name is None is not in the legend.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from unswitch.core.errors import Array
from unswitch.plots.style import GREY, canvas, colour, colours, legend, limits, shortened, styled

Panels = Mapping[str, tuple[Array, Array]]
_STAGES = ("before", "after")


@styled
def traces(panels: Panels, components: Sequence[str | None]) -> Figure:
    """Each variable's chains end to end, with the density of each component beside them."""
    figure, axes = canvas(len(panels), 4, (2.3, 1.7), sharey="row", width_ratios=[4, 1, 4, 1])
    for row, (name, pair) in zip(axes, panels.items(), strict=True):
        edges = np.linspace(*limits(pair[0]), 90)
        row[0].set(ylabel=shortened(name), ylim=edges[[0, -1]])
        for (trace, side), values in zip(row.reshape(2, 2), pair, strict=True):
            chains, draws, k = values.shape
            flat, step = values.reshape(-1, k), max(chains * draws // 2000, 1)
            for j in range(k):
                trace.plot(
                    np.arange(len(flat))[::step],
                    flat[::step, j],
                    color=colour(j),
                    linewidth=0.5,
                    alpha=0.8,
                )
                heights = np.convolve(
                    np.histogram(flat[:, j].astype(float), edges)[0], [1, 2, 1], "same"
                )
                side.fill_betweenx(
                    (edges[1:] + edges[:-1]) / 2, heights, color=colour(j), alpha=0.55, linewidth=0
                )
            for start in range(draws, len(flat), draws) if chains <= 16 else ():
                trace.axvline(start, color=GREY, linewidth=0.5)
            trace.set_xlim(0, len(flat))
            side.set_axis_off()
    for column, stage in zip((0, 2), _STAGES, strict=True):
        axes[0, column].set_title(stage)
        axes[-1, column].set_xlabel("draw, chain after chain")
    legend(figure, components)
    return figure


@styled
def points(panels: Panels, components: Sequence[str | None]) -> Figure:
    """The point process: every component of every draw, in its first two coordinates."""
    figure, axes = canvas(1, 2, (4, 3.4), sharex=True, sharey=True)
    (across, xs), *rest = panels.items()
    draws = np.broadcast_to(np.arange(xs[0][..., 0].size).reshape(*xs[0].shape[:2], 1), xs[0].shape)
    up, ys = rest[0] if rest else ("draw", (draws, draws))
    for axis, stage, x, y in zip(axes[0], _STAGES, xs, ys, strict=True):
        k, step = x.shape[2], max(x.size // 12_000, 1)
        x, y = x.reshape(-1, k)[::step], y.reshape(-1, k)[::step]
        axis.scatter(x, y, s=3, c=[colour(j) for j in range(k)] * len(x), alpha=0.5, linewidths=0)
        axis.set(title=stage, xlabel=across, xlim=limits(x), ylim=limits(y))
    axes[0, 0].set_ylabel(up)
    legend(figure, components)
    return figure


@styled
def permutations(perms: Array, chains: Sequence[str], components: Sequence[str | None]) -> Figure:
    """For each chain, the component that each of the sampler's labels stood for in each draw."""
    shown, k = perms[:12], max(perms.shape[2], 1)
    figure, axes = canvas(len(shown), 1, (8, 0.55 + 0.06 * min(k, 20)), sharex=True)
    palette = ListedColormap(colours(components or [""]))
    for axis, chain, name in zip(axes[:, 0], shown, chains, strict=False):
        meaning = chain.argsort(axis=1).T if chain.size else np.zeros((1, len(chain)))
        axis.imshow(
            meaning, cmap=palette, vmin=-0.5, vmax=k - 0.5, aspect="auto", interpolation="nearest"
        )
        axis.set(ylabel="label", yticks=[])
        axis.set_title(name, loc="left")
    axes[-1, 0].set_xlabel("draw")
    legend(figure, components)
    return figure


@styled
def agreement(shares: Array, names: Sequence[str]) -> Figure:
    """The share of draws that each pair of rules labels alike."""
    figure, axes = canvas(1, 1, (2 + 0.42 * len(names), 1.2 + 0.4 * len(names)))
    axis = axes[0, 0]
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        axis.text(
            column,
            row,
            f"{100 * share:.0f}",
            ha="center",
            va="center",
            color="white" if share > 0.6 else "black",
        )
    axis.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axis.set_yticks(range(len(names)), names)
    axis.set_title("draws labelled alike, %")
    return figure
