"""Composes a family of models with sizes, overlap, mixing, switching, names and containers.

A family is a function from a `Sketch` to a `Model`. `generate(family, seed)` gives a `Run`.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from simulated.groups import PERMUTATION, ROTATION, nearest_rotation
from simulated.oracle import SETTLED, Case
from simulated.sketch import Sketch, log_normal
from simulated.writings import Entries, read, write

WAYS = ("by chain", "freely", "rarely", "5% of draws", "never")
NAMINGS = ("own", "opaque", "misleading")
WORDS = {
    "opaque": "ash birch cedar elm fir gum hazel ivy juniper kapok larch maple nutmeg oak pine "
    "quince rowan spruce teak vine willow yew",
    "misleading": "w weights pi p z labels state mu mean sigma lambda theta phi eta logits v stick "
    "trans loadings angle beta alpha",
}


@dataclass(frozen=True)
class Model:
    """Plain draws that never switched, and the log likelihood of one draw of them.

    Variables named "group/name" lie outside the posterior. `verdicts` is for chains that really
    disagree, and `ways` for a family that is about one way of switching.
    """

    truth: dict
    log_likelihood: Callable
    symmetries: tuple = ()
    writings: tuple = ()
    derived: dict = field(default_factory=dict)
    verdicts: tuple = ()
    ways: tuple = WAYS


@dataclass(frozen=True)
class Run:
    """`draws` and `model` are for `relabel`, `case` for the oracle, and `traits` for people."""

    draws: object
    model: Callable
    case: Case
    traits: dict
    chains: int


def generate(family, seed, *, way=None, naming=None):
    """One run. Giving `naming` changes nothing but the names."""
    rng = np.random.default_rng([seed, zlib.crc32(family.__name__.encode())])
    sketch = Sketch(rng)
    model = family(sketch)
    container = sketch.pick("dict", "dict", "tree", "tree with dimensions")
    if any("/" in name for name in model.truth) and container == "dict":
        container = "tree"
    model = _with_bystanders(model, sketch, groups=container != "dict")
    chosen = sketch.pick(*model.ways), sketch.pick("own", *NAMINGS)
    way, naming, single = way or chosen[0], naming or chosen[1], rng.random() < 0.3

    plain = model.truth
    for symmetry in model.symmetries:
        plain = symmetry.move(plain, _switches(symmetry, symmetry.size(plain), way, sketch))
    plain = plain | {name: formula(plain) for name, formula in model.derived.items()}
    saved = {name: _stored(v, single) for name, v in write(model.writings, plain).items()}
    saved = {str(name): saved[name] for name in rng.permutation(list(saved))}
    names = _names(saved, model, naming, rng)
    verdicts = model.verdicts or (SETTLED if model.symmetries else ("unswitched",))
    symmetries, writings = tuple(model.symmetries), tuple(model.writings)
    case = Case(saved, model.truth, symmetries, writings, verdicts, model.derived, names)
    traits = {
        "way": way if symmetries else "no symmetry",
        "K": [symmetry.size(plain) for symmetry in symmetries],
        "gap": sketch.gap,
        "rho": sketch.rho,
        "draws": f"{sketch.chains}x{sketch.length}",
        "names": naming,
        "container": container,
        "float32": single,
    }
    draws = contained(case, saved, sketch.chains, container)
    return Run(draws, _as_function(model, names), case, traits, sketch.chains)


def _with_bystanders(model, sketch, groups):
    """Adds what a real run saves besides: a regression with K slopes, and other groups of draws."""
    truth, symmetries, likelihood = dict(model.truth), list(model.symmetries), model.log_likelihood
    k = max(symmetries[0].size(truth), 2) if symmetries else sketch.k
    if sketch.maybe(0.4):
        truth["side"] = sketch.real(k, sd=0.1)
        x = sketch.rng.normal(size=(20, k))
        y = sketch.observed(x @ truth["side"][0])

        def likelihood(p):
            return model.log_likelihood(p) + log_normal(y, x @ p["side"], 1).sum()

    if sketch.maybe(0.3):
        truth["hyper"] = np.exp(0.5 * sketch.noise())
    if groups and sketch.maybe():
        truth["posterior_predictive/y_new"] = 3 * sketch.rng.normal(size=(sketch.count, k))
    written = {getattr(writing, "name", None) for writing in model.writings}
    written |= {name for writing in model.writings for name in getattr(writing, "places", ())}
    positive = [
        name
        for name, values in model.truth.items()
        if name not in written and "/" not in name and values.dtype == float and values.min() > 0
        if all(s.group == PERMUTATION or name in s.unsigned for s in symmetries if name in s.axes)
    ]
    if groups and positive and sketch.maybe(0.4):
        name = sketch.pick(*positive)
        copy = f"unconstrained_posterior/{name}"
        truth[copy] = np.log(truth[name])
        symmetries = [
            replace(s, axes=s.axes | {copy: s.axes[name]}, unsigned=(*s.unsigned, copy))
            if name in s.axes
            else s
            for s in symmetries
        ]
    return replace(model, truth=truth, symmetries=symmetries, log_likelihood=likelihood)


def _switches(symmetry, k, way, sketch):
    """The element (draw, K, K) that the sampler applied to each draw."""
    rng, count = sketch.rng, sketch.count
    if way == "freely":
        return symmetry.random(count, k, rng)
    if way == "rarely" and symmetry.group == ROTATION:  # a slow drift
        walk = np.cumsum(0.05 * rng.normal(size=(count, k, k)), axis=0)
        return nearest_rotation(walk + 2 * np.eye(k))
    others = symmetry.random(200, k, rng)
    others = others[np.abs(others - np.eye(k)).max(axis=(1, 2)) > 0.5]
    elements = np.tile(np.eye(k), (count, 1, 1))
    if way == "by chain":
        own = np.concatenate([[np.eye(k), others[0]], symmetry.random(sketch.chains - 2, k, rng)])
        elements = np.repeat(rng.permutation(own), sketch.length, axis=0)
    elif way == "rarely":
        for element in others[: rng.integers(1, 4)]:
            stay = rng.integers(count // 25, count // 5)
            start = rng.integers(count - stay)
            elements[start : start + stay] = element
    elif way == "5% of draws":
        rows = rng.choice(count, count // 20, replace=False)
        elements[rows] = others[rng.integers(len(others), size=len(rows))]
    return elements


def _stored(values, single):
    narrow = {"f": np.float32, "c": np.complex64}.get(values.dtype.kind)
    return np.ascontiguousarray(values, dtype=narrow if single else None)


def _names(saved, model, naming, rng):
    """New names, alike in all groups. Scalars in blocks keep theirs, which may group them."""
    if naming == "own":
        return {}
    kept = {name for w in model.writings if isinstance(w, Entries) for name in w.scalars()}
    words = iter(rng.permutation([word for word in WORDS[naming].split() if word not in kept]))
    stems, names = {}, {}
    for name in saved:
        group, slash, stem = name.rpartition("/")
        if stem not in stems:
            stems[stem] = stem if stem in kept else str(next(words))
        names[name] = group + slash + stems[stem]
    return names


def contained(case, saved, chains, container="tree"):
    """Draws in the form of `Case.saved`, as a user would hold them."""
    arrays = {name: v.reshape(chains, -1, *v.shape[1:]).copy() for name, v in saved.items()}
    if container == "dict":
        return {case.names.get(name, name): values for name, values in arrays.items()}
    groups = {}
    for name, values in arrays.items():
        group, _, stem = case.names.get(name, name).rpartition("/")
        dims = [f"{stem}_dim_{axis}" for axis in range(values.ndim - 2)]
        for number, symmetry in enumerate(case.symmetries):
            plainly = name in symmetry.axes and case.truth[name].shape == saved[name].shape
            if plainly and container == "tree with dimensions":
                for axis, suffix in zip(symmetry.axes_of(name), ("", "_to"), strict=False):
                    dims[axis - 1] = ("component", "kind", "part")[number] + suffix
        groups.setdefault(group or "posterior", {})[stem] = (("chain", "draw", *dims), values)
    return xr.DataTree.from_dict({group: xr.Dataset(held) for group, held in groups.items()})


def _as_function(model, names):
    original = {new: old for old, new in names.items()}

    def log_likelihood(draw):
        saved = {original.get(name, name): np.asarray(v)[None] for name, v in draw.items()}
        with np.errstate(all="ignore"):  # outside the support the value is not finite
            plain = {name: v[0] * np.float64(1) for name, v in read(model.writings, saved).items()}
            value = float(model.log_likelihood(plain))
        return value if np.isfinite(value) else -np.inf

    return log_likelihood
