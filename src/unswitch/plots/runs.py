"""Repeated runs: a row for each K and a panel for each mode, and the trees of the runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch

from unswitch.core.errors import Array
from unswitch.plots.style import GREY, canvas, colour, legend, styled

_MOST_BARS = 1500  # more individuals than this are averaged with their neighbours
_MOST_POPULATIONS = 120  # past this, their names and dividing lines would hide the bars
_ROW_INCHES, _WIDTH_INCHES, _LEAST_PANEL_INCHES = 1.25, 11.0, 4.6


class Descent(NamedTuple):
    """The column of the panel above, and the children of those of its components that change."""

    column: int
    children: Mapping[int, Sequence[int]]


class Panel(NamedTuple):
    title: str
    values: Array  # shares (K, n), or one number for each component
    descent: Descent | None


Rows = Sequence[Sequence[Panel]]


def _grid(rows: Rows, draw: Callable[[Axes, Panel], Array]) -> tuple[Figure, Array]:
    """`draw` fills a panel, and returns where along it each component lies, from 0 to 1."""
    columns = max(map(len, rows))
    width = max(_WIDTH_INCHES / columns, _LEAST_PANEL_INCHES)
    figure, axes = canvas(len(rows), columns, (width, _ROW_INCHES), gridspec_kw={"hspace": 0.0})
    figure.set_figheight(figure.get_figheight() + 1)  # for the populations and the legend
    figure.get_layout_engine().set(h_pad=0.17)  # type: ignore[union-attr, call-arg]
    places: dict[tuple[int, int], Array] = {}
    for r, row in enumerate(rows):
        beside = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center"}
        name = f"K={len(row[0].values)}"
        axes[r, 0].annotate(name, (0, 0.5), (-48, 0), ha="right", weight="bold", **beside)
        for c, panel in enumerate(row):
            places[r, c] = draw(axes[r, c], panel)
            axes[r, c].set_ylabel(panel.title, fontsize=8)
            if panel.descent is None:
                continue
            above = panel.descent.column
            for parent, children in panel.descent.children.items():
                for child in children:
                    start, end = places[r - 1, above][parent], places[r, c][child]
                    _arrow(figure, axes[r - 1, above], start, axes[r, c], end, colour(child))
        for empty in axes[r, len(row) :]:
            empty.set_axis_off()
    legend(figure, range(len(rows[-1][0].values)))
    return figure, axes


def _arrow(figure: Figure, upper: Axes, start: float, lower: Axes, end: float, ink: str) -> None:
    arrow = ConnectionPatch(
        (start, 0),
        (end, 1),
        upper.transAxes,
        lower.transAxes,
        arrowstyle="-|>",
        color=ink,
        linewidth=1.2,
        mutation_scale=8,
        in_layout=False,
    )
    figure.add_artist(arrow)


def _main_components(shares: Array, groups: Array) -> Array:
    return np.stack([np.bincount(groups, weights=own) for own in shares]).argmax(axis=0)


def _groups(rows: Rows, populations: Array | None) -> tuple[Array, Array]:
    """The groups' names from left to right, and the group of each individual.

    Populations that are listed one after another keep that order. Otherwise those with the same
    main component stand together, at the smallest K first. With no populations, individuals are
    grouped by their main component at the largest K.
    """
    largest_modes = [row[0].values for row in rows]
    labels = largest_modes[-1].argmax(axis=0) if populations is None else populations
    names, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    listed = populations is not None and np.count_nonzero(np.diff(codes)) < len(names)
    mains = [] if listed else [_main_components(shares, codes) for shares in largest_modes]
    order = np.lexsort([first, *mains[::-1]])
    return names[order], np.argsort(order)[codes]


@styled
def ancestries(rows: Rows, populations: Array | None) -> Figure:
    """Stacked bars, with the individuals in one order throughout, set by the last row's first."""
    finest = rows[-1][0].values
    n = finest.shape[1]
    names, groups = _groups(rows, populations)
    order = np.lexsort((-finest[_main_components(finest, groups)[groups], np.arange(n)], groups))
    edges = np.unique(np.linspace(0, n, _MOST_BARS + 1).astype(int))
    ends = np.cumsum(np.bincount(groups))
    named = populations is not None and len(names) <= _MOST_POPULATIONS

    def draw(axis: Axes, panel: Panel) -> Array:
        bars = np.add.reduceat(panel.values[:, order], edges[:-1], axis=1) / np.diff(edges)
        tops = np.cumsum(bars, axis=0)
        for j in reversed(range(len(bars))):  # each lies over the last, so that no seam shows
            axis.stairs(tops[j], edges, fill=True, color=colour(j), linewidth=0, antialiased=False)
        if named:
            axis.vlines(ends[:-1], 0, 1, color="black", linewidth=0.4)
        axis.set(xlim=(0, n), ylim=(0, 1), xticks=[], yticks=[])
        axis.spines[:].set(visible=True, linewidth=0.5)
        weight = np.cumsum(bars**2, axis=1)  # the square looks past a thin share in everyone
        middle = (weight < weight[:, -1:] / 2).sum(axis=1)
        return (edges[middle] + edges[middle + 1]) / 2 / n

    figure, axes = _grid(rows, draw)
    for c in range(axes.shape[1]) if named else ():
        lowest = axes[max(r for r, row in enumerate(rows) if len(row) > c), c]
        middles = ends - np.diff(ends, prepend=0) / 2
        lowest.set_xticks(middles, list(map(str, names)), rotation=90, fontsize=7)
        lowest.tick_params(length=0)
    return figure


@styled
def stabilities(rows: Rows) -> Figure:
    """A bar for each component: the share of the runs at its K that have it."""
    most = len(rows[-1][0].values)

    def draw(axis: Axes, panel: Panel) -> Array:
        places = np.arange(len(panel.values))
        axis.bar(places, panel.values, color=list(map(colour, places.tolist())))
        axis.set(xlim=(-0.5, most - 0.5), ylim=(0, 1), xticks=[])
        axis.set_yticks([0, 1], ["0", "all"])
        return (places + 0.5) / most

    figure, _ = _grid(rows, draw)
    figure.suptitle("The share of the runs that found each component", fontsize="medium")
    return figure


def _tree(axis: Axes, joins: Array, modes: Array) -> None:
    """`joins` is a linkage matrix. A branch within one mode has that mode's colour."""
    count = len(modes)
    leaves, mode_of = [[run] for run in range(count)], list(modes)
    for a, b in joins[:, :2].astype(int):
        leaves.append(leaves[a] + leaves[b])
        mode_of.append(mode_of[a] if mode_of[a] == mode_of[b] else -1)
    x, y = list(np.argsort(leaves[-1]).astype(float)), [0.0] * count
    axis.scatter(x, y, 9, [colour(mode) for mode in modes], zorder=3, clip_on=False)
    brackets = []
    for (a, b), height in zip(joins[:, :2].astype(int), joins[:, 2], strict=True):
        brackets.append([(x[a], y[a]), (x[a], height), (x[b], height), (x[b], y[b])])
        x.append((x[a] + x[b]) / 2)
        y.append(height)
    inks = [GREY if mode < 0 else colour(mode) for mode in mode_of[count:]]
    axis.add_collection(LineCollection(brackets, colors=inks, linewidths=1))
    axis.set(xlim=(-1, count), xticks=[])


@styled
def trees(by_k: Mapping[int, tuple[Array, Array]]) -> Figure:
    """For each K, the linkage matrix of its runs and each run's mode, on one scale of distance."""
    columns = min(len(by_k), 4)
    figure, axes = canvas(-(-len(by_k) // columns), columns, (2.8, 2.0), sharey=True)
    for axis, (k, (joins, modes)) in zip(axes.flat, by_k.items(), strict=False):
        _tree(axis, joins, modes)
        axis.set_title(f"K={k}")
    for axis in axes.flat[len(by_k) :]:
        axis.set_axis_off()
    highest = max(joins[:, 2].max(initial=0.01) for joins, _ in by_k.values())
    axes[0, 0].set_ylim(0, 1.05 * highest)
    figure.supylabel("distance between runs", fontsize="medium")
    return figure
