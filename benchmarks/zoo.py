"""Real sampler output as cases for the oracle, from a folder with a cases.json."""

import json

import numpy as np
import xarray as xr
from simulated.generator import Run
from simulated.groups import PERMUTATION, ROTATION, SIGN, Symmetry
from simulated.oracle import Case, flattened
from simulated.overlap import aligned, classes, doubts
from simulated.writings import Angle, Entries, Labels, Logits, Sticks, read

# How the variables that cases.json calls "rewritten" are written, and their component axis.
REWRITTEN = {"v": (Sticks("v"), 0), "gate": (Logits("gate", axis=1), 1), "mu": (Angle("mu"), 0)}
ALIKE = 0.25  # components are alike if swapping them is not clearly worse in this share of draws


def cases(folder):
    return json.loads((folder / "cases.json").read_text())


def load(folder, name):
    """The run. Its unswitched draws are unknown, so the oracle's own labelling stands for them."""
    entry = cases(folder)[name]
    tree = xr.load_datatree(folder / f"{name}.nc")
    saved = {key: values.copy() for key, values in flattened(tree).items()}
    symmetries, writings = [], []
    for stated in entry["symmetries"]:
        symmetry, own = _symmetry(stated, entry["rewritten"], saved)
        symmetries.append(symmetry)
        writings += own
    truth = read(writings, saved)
    if symmetries:
        truth = aligned(symmetries, truth)
    for symmetry in symmetries:
        if symmetry.group == PERMUTATION:
            truth = _with_alike_shuffled(symmetry, truth)
    case = Case(saved, truth, tuple(symmetries), tuple(writings), tuple(entry["verdicts"]))
    return Run(tree, None, case, {}, tree["posterior"].sizes["chain"])


def _symmetry(stated, rewritten, saved):
    if stated["kind"] == "sign":
        return Symmetry(SIGN, dict.fromkeys(stated["variables"], ())), []
    if stated["kind"] == "rotation":
        return Symmetry(ROTATION, stated["axes"]), []
    if stated["kind"] == "blocks":
        roles = zip(*stated["blocks"], strict=True)
        places = {f"entry {j} of the blocks": list(role) for j, role in enumerate(roles)}
        symmetry = Symmetry(PERMUTATION, dict.fromkeys(places, 0))
        listed = [place for block in stated["blocks"] for place in block]
        for vector in {place[0] for place in listed if not isinstance(place, str)}:
            every = [[vector, j] for j in range(saved[vector].shape[1])]
            places[f"the rest of {vector}"] = [place for place in every if place not in listed]
        return symmetry, [Entries(places)]
    k = Symmetry(PERMUTATION, stated["axes"]).size(saved)
    axes = stated["axes"] | {name: saved[name].ndim - 1 for name in stated["labels"]}
    axes |= {name: REWRITTEN[name][1] for name in rewritten}
    writings = [Labels(name, k, base) for name, base in stated["labels"].items()]
    return Symmetry(PERMUTATION, axes), writings + [REWRITTEN[name][0] for name in rewritten]


def _with_alike_shuffled(symmetry, truth):
    """Sorting components that are alike tightens them, which no result should have to match."""
    kinds = classes(doubts(symmetry, truth)[0] > ALIKE)
    count = len(next(iter(truth.values())))
    shuffled = (kinds + np.random.default_rng(0).random((count, len(kinds)))).argsort(axis=1)
    return symmetry.move(truth, np.eye(len(kinds))[shuffled])
