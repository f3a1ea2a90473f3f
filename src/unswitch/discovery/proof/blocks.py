"""Components in parts of variables: blocks of a flat vector or of a row of variables; slices."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.proof.trials import Trial, Trials
from unswitch.discovery.readings import is_whole
from unswitch.draws.containers import Variable
from unswitch.symmetries.actions import Action, Along, Coded
from unswitch.symmetries.groups import Symmetry
from unswitch.symmetries.names import entry_at
from unswitch.symmetries.sites import Entry, Site

Layout = tuple[Site, ...]
"""One stack of K entries for each of a component's parameters."""

_SHORT_ROW, _LONGEST_ROW, _MOST_OF = 16, 120, 0.7
_MOST_BLOCKS = 10
_MOST_SLICES = 100
_MOST_OUTSIDE = 12  # entries of a row that are in no block: weights, and what is shared
_HOPELESS = 2.0  # the harm of a trade over that of the two copies
_FOLLOWED_UP = 8  # layouts of a row from which a descent starts


def rows(variables: Mapping[str, Variable]) -> list[list[Entry]]:
    """The entries of each vector that is short or holds most of the model, as a flat one does; and
    the variables of each shape, in the order of the draws."""
    real = {name: v for name, v in variables.items() if v.values.dtype.kind == "f"}
    total, found, by_shape = sum(v.values[0].size for v in real.values()), [], defaultdict(list)
    for name, variable in real.items():
        by_shape[variable.values.shape].append(Entry(name))
        length = variable.values[0].size
        is_flat = length <= _SHORT_ROW or _MOST_OF * total <= length <= _LONGEST_ROW
        if variable.values.ndim == 2 and length > 2 and is_flat and not is_whole(variable.values):
            found.append([entry_at(name, variable, (i,)) for i in range(length)])
    return found + [row for row in by_shape.values() if 1 < len(row) <= _LONGEST_ROW]


def runs(row: Sequence[Entry], length: int, most_apart: int) -> Iterator[Site]:
    """The stacks of evenly spaced entries."""
    for step in range(1, most_apart + 1 if length > 1 else 2):
        for start in range(len(row) - (length - 1) * step):
            yield Site.of(row[start::step][:length])


def layouts(row: Sequence[Entry]) -> list[Layout]:
    """K blocks of d entries one after another, or d runs of K; and in a short row, any pair."""
    found: list[Layout] = []
    for k in range(2, min(len(row), _MOST_BLOCKS) + 1):
        for d in range(max(-((_MOST_OUTSIDE - len(row)) // k), 1), len(row) // k + 1):
            for start in range(len(row) - k * d + 1):
                own = row[start : start + k * d]
                found.append(tuple(Site.of(own[j::d]) for j in range(d)))
                found.append(tuple(Site.of(own[j * k : (j + 1) * k]) for j in range(d)))
    if len(row) <= _MOST_OUTSIDE:
        found += [(Site.of(pair),) for pair in itertools.combinations(row, 2)]
    whole_axis = (Site.of(row),) if row[0].index else ()
    return [layout for layout in dict.fromkeys(found) if layout != whole_axis]


def promising(trials: Trials, terms: frozenset[int], row: Sequence[Entry]) -> list[Layout]:
    """The layouts whose blocks best stand in for each other.

    Copying one component over another loses a component and does much harm, and trading them
    does little. For blocks that are no components, the harm of a trade is that of the two copies.
    """

    def changes(tried: Sequence[Layout], order: slice | None) -> Array:
        found = trials.changes([_rearranged(trials, layout, order) for layout in tried])
        return np.array([change[0, sorted(terms)].sum() for change in found])

    tried = layouts(row)
    traded = np.abs(changes(tried, None))
    tried, traded = list(itertools.compress(tried, traded < np.inf)), traded[traded < np.inf]
    with np.errstate(invalid="ignore"):
        copied = np.abs(changes(tried, slice(0, 1)) + changes(tried, slice(1, 2)))
    # Where a copy leaves the support, as one of weights does, only the trade can speak.
    rounding = 4 * trials.tolerance[sorted(terms)].sum()
    copied = np.where(copied < np.inf, copied, traded + 1)
    ratios = (traded + rounding) / (copied + rounding)
    by_count = defaultdict(list)
    for i in np.argsort(ratios, kind="stable"):
        if abs(copied[i] - traded[i]) > rounding and ratios[i] < _HOPELESS:
            by_count[len(tried[i][0].entries)].append(i)
    ranked = [(rank, ratios[i], i) for own in by_count.values() for rank, i in enumerate(own)]
    return [tried[i] for *_, i in sorted(ranked)[:_FOLLOWED_UP]]  # the best for each K come first


def _rearranged(trials: Trials, layout: Layout, copied: slice | None) -> Trial:
    """The first trial draw with its blocks in a cycle, or with one of the first two in both."""
    moved = {name: trials.points[name][:1].copy() for site in layout for name in site.variables}
    for site in layout:
        entries = site.entries
        sources = (*entries[1:], entries[0]) if copied is None else entries[copied] * 2
        for entry, source in zip(entries, sources, strict=False):
            moved[entry.variable][entry.selection] = trials.points[source.variable][:1][
                source.selection
            ]
    return Trial(1, moved)


def slicings(symmetry: Symmetry, variables: Mapping[str, Variable]) -> Iterator[list[Symmetry]]:
    """The ways to cut a symmetry along an axis that all its variables have, and it leaves alone."""
    if any(action.site.variable is None for action in symmetry.actions):
        return
    cuts = [_cuts(action, variables[action.site.variables[0]]) for action in symmetry.actions]
    for length in sorted(set(cuts[0]).intersection(*cuts)):
        yield [symmetry.of(own, symmetry.k) for own in zip(*(c[length] for c in cuts), strict=True)]


def _cuts(action: Action, variable: Variable) -> dict[int, list[Action]]:
    """An action on each slice of its variable, by their number. Entries index the first axes, so
    a cut is along the first axis, or along the second if the components are on the first."""
    name, shape = action.site.variables[0], variable.values.shape[1:]
    axes = action.axes if isinstance(action, Along) else (getattr(action, "axis", None),)
    if not shape or (axis := int(0 in axes)) in axes or axis == len(shape):
        return {}
    if not 1 < shape[axis] <= _MOST_SLICES or (axis and isinstance(action, Along) and action.fixed):
        return {}
    if isinstance(action, Along):
        action = replace(action, axes=tuple(max(a - 1, 0) for a in action.axes))
    elif isinstance(action, Coded) and action.axis is not None:
        action = replace(action, axis=max(action.axis - 1, 0))
    indices = [[(k, i) for k in range(shape[0])] if axis else [(i,)] for i in range(shape[axis])]
    sites = (Site.of([entry_at(name, variable, index) for index in own]) for own in indices)
    return {shape[axis]: [replace(action, site=site) for site in sites]}
