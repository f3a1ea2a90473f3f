"""Relabelled draws as a file, with the group `relabelling` that says what was done to each."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import xarray as xr

from unswitch.core.errors import Array
from unswitch.draws.containers import Draws
from unswitch.draws.netcdf import storable
from unswitch.relabelling.aligning import Match, main_place
from unswitch.symmetries.groups import as_record

FORMAT = 2


def _record(draws: Draws, matches: Sequence[Match], attrs: Mapping[str, str]) -> xr.Dataset:
    """The first mixture's arrays have plain names, and the others' end in their number from 1."""
    symmetries = [match.symmetry for match in matches]
    arrays: dict[str, tuple[tuple[str, ...], Array]] = {}
    for place, match in enumerate(matches):
        end, elements = "" if place == main_place(symmetries) else f"_{place + 1}", match.elements
        slot = ("chain", "draw", f"slot{end}")
        if elements.rotations is not None:
            arrays[f"rotation{end}"] = (*slot[:2], f"axis{end}", slot[2]), elements.rotations
        else:
            arrays[f"permutation{end}"] = slot, elements.permutations
        if elements.signs is not None:
            arrays[f"sign{end}"] = slot, elements.signs
        arrays[f"margin{end}"] = slot[:2], match.margins
    posterior = draws.groups["posterior"]
    return xr.Dataset(
        {name: (dims, draws.by_chain(values)) for name, (dims, values) in arrays.items()},
        {dim: posterior[dim] for dim in ("chain", "draw")},
        {"format": FORMAT, **attrs, "symmetries": json.dumps([as_record(s) for s in symmetries])},
    )


def saved_tree(
    draws: Draws, changed: Mapping[str, Array], matches: Sequence[Match], attrs: Mapping[str, str]
) -> xr.DataTree:
    groups = draws.replaced(changed)
    if matches:
        groups["relabelling"] = _record(draws, matches, attrs)
    tree = xr.DataTree.from_dict({name: storable(dataset) for name, dataset in groups.items()})
    if not isinstance(draws.container, xr.Dataset):
        tree.attrs = dict(getattr(draws.container, "attrs", {}))
    return tree
