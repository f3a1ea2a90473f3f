"""Which variables follow a known set of permutations, and in what way.

A variable that follows is tighter once permuted, and one that does not is looser. The
permutations come from other variables, so this has none of sorting's false gain.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import Array
from unswitch.draws.containers import Variable
from unswitch.permutations.algebra import permute
from unswitch.relabelling.terms import Structure, Term, is_default, on_circle, sums_to_one
from unswitch.rules.loop import spread_rows

_ENTRIES = 2048
_BATCHES = 20
_LEVELS = np.linspace(0, 1, 65)
_BYSTANDERS = ("sample_stats", "log_likelihood")  # groups that follow by a dimension's name only


@dataclass(frozen=True)
class Decision:
    """The readings of a variable that fit best: one if it is decided. None stands for not
    following.
    """

    readings: list[Term | None]
    gain: float = 0.0


def is_whole(values: Array) -> bool:
    return values.dtype.kind in "iub" or not ((values[0] % 1).any() or (values % 1).any())


def readings(key: str, variable: Variable, k: int, period: float | None) -> list[Term]:
    """Every way in which a variable could follow K labels."""
    values = variable.values
    lengths = values.shape[1:]
    axes = [a for a, length in enumerate(lengths) if length == k][:4]
    subsets = [s for size in range(len(axes)) for s in itertools.combinations(axes, size + 1)]
    terms = [Term(key, "axes", subset, period=period) for subset in subsets]
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all() or period is not None:
        return terms
    if is_whole(values):
        highest = 1 if values.dtype.kind == "b" else math.inf
        return terms + [
            Term(key, "labels", (0,), b) for b in (0, 1) if b <= low and high < b + k <= highest + 1
        ]
    short = [a for a, length in enumerate(lengths) if length == k - 1]
    short = [0] if k == 2 and not lengths else short
    for axis in short if variable.group == "posterior" else []:
        terms += [Term(key, "logits", (axis,), base) for base in {0, k - 1 if k > 2 else 0}]
        terms += [Term(key, "sticks", (axis,))] * bool(low >= 0 and high <= 1)
    for axis in axes:
        zero = np.flatnonzero(~np.moveaxis(values[:8], axis + 1, 0).reshape(k, -1).any(axis=1))
        if len(zero) == 1 and not values.take(zero[0], axis + 1).any():
            terms.append(Term(key, "logits", (axis,), int(zero[0])))
    return terms


def _ranks(values: Array, axes: list[int], k: int) -> Array:
    """(S, K, …, K, m): some of the entries, ranked together over the draws and the given axes."""
    moved = np.moveaxis(values, [a + 1 for a in axes], range(1, len(axes) + 1))
    flat = moved.reshape(*moved.shape[: len(axes) + 1], -1)
    chosen = np.moveaxis(
        flat[..., spread_rows(flat.shape[-1], max(_ENTRIES // k ** len(axes), 4))], -1, 0
    )
    ranks = np.array(chosen, np.float64, order="C")
    for entry in ranks.reshape(len(ranks), -1) if values.dtype != bool else []:
        entry[:] = np.interp(
            entry, np.sort(entry)[(_LEVELS * (len(entry) - 1)).astype(int)], _LEVELS
        )
    return np.moveaxis(ranks, 0, -1)


def _tightness(ranks: Array) -> tuple[float, float]:
    """Twice a Gaussian log likelihood of the entries, and their autocorrelation time."""
    flat = ranks.reshape(len(ranks), -1)
    variance, batches = flat.var(axis=0) + 1e-5, min(_BATCHES, len(flat) // 2)
    length = len(flat) // batches
    means = flat[: batches * length].reshape(batches, length, -1).mean(axis=1)
    return -len(flat) * float(np.log(variance).sum()), max(
        length * float(np.mean(means.var(axis=0) / variance)), 1.0
    )


def _dependence(ranks: Array, known: Array) -> float:
    """S times the summed squared correlations with the relabelled variables that are known to
    follow.
    """
    flat = ranks.reshape(len(ranks), -1)[:, :256]
    flat = (flat - flat.mean(axis=0)) / (flat.std(axis=0) + 1e-9)
    return float(np.sum((flat.T @ known) ** 2)) / len(flat)


class Follower:
    """Tests variables against the permutations `perms` of the draws `rows`."""

    def __init__(
        self,
        structure: Structure,
        rows: Array,
        perms: Array,
        periods: dict[str, float],
        data_dims: set[str],
    ) -> None:
        self.structure, self.rows, self.perms = structure, rows, perms
        self.periods, self.data_dims = periods, data_dims
        self.moved = float(np.mean((perms != np.arange(structure.k)).any(axis=1)))

    def _threshold(self, entries: int) -> float:
        return 10 + 8 * math.sqrt(entries * min(1.0, 4 * self.moved))

    def _known(self, keep: Array) -> Array:
        features = permute(self.structure.features(self.rows[keep])[0], self.perms[keep])
        flat = _ranks(features.reshape(len(features), -1)[:, None], [0], 32)[:, 0] - 0.5
        both = np.hstack([flat, np.abs(flat)])
        return (both - both.mean(axis=0)) / (both.std(axis=0) + 1e-9)

    def _hinted(self, variable: Variable, tied: list[Term | None]) -> list[Term | None]:
        """Narrow tied readings by the names of dimensions, then by sums of one."""
        ours: set[str] = set()
        theirs = set(self.data_dims)
        for term in self.structure.terms:
            other = self.structure.variables[term.key]
            for axis, dim in enumerate(other.dims if term.kind == "axes" else ()):
                (ours if axis in term.axes else theirs).update([dim] * (not is_default(dim, other)))

        def narrowed(axis: int, wanted: bool) -> list[Term | None]:
            fitting = [
                t for t in tied if (t is not None and t.kind == "axes" and axis in t.axes) == wanted
            ]
            return fitting or tied

        for axis, dim in enumerate(variable.dims):
            tied = narrowed(axis, dim in ours) if dim in ours | theirs else tied
        for axis in range(len(variable.dims)):
            tied = narrowed(axis, True) if sums_to_one(variable.values, axis) else tied
        if self.structure.weights() is not None:  # a model has one set of weights
            tied = [t for t in tied if t is None or t.kind in ("axes", "labels")] or tied
        return tied

    def decide(self, key: str) -> Decision:
        """How the variable `key` follows."""
        variable, k = self.structure.variables[key], self.structure.k
        terms = readings(key, variable, k, self.periods.get(key))
        if variable.group in _BYSTANDERS:
            dims = {
                self.structure.variables[t.key].dims[a]
                for t in self.structure.terms
                if t.kind == "axes"
                for a in t.axes
            }
            axes = tuple(a for a, dim in enumerate(variable.dims) if dim in dims)
            return Decision([Term(key, "axes", axes) if axes else None])
        if not terms:
            return Decision([None])
        own = self.rows if variable.rows is None else _positions(variable.rows, self.rows)
        values = variable.values[own]
        keep = (own >= 0) & np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        if keep.sum() < 4:
            return Decision(self._hinted(variable, [None, *terms]))
        values, perms = values[keep], self.perms[keep]
        if key in self.periods:
            values = on_circle(values[..., None], self.periods[key])

        plain = [a for a, length in enumerate(variable.values.shape[1:]) if length == k][:4]
        shared = _ranks(values, plain, k) if plain else values
        pairs: dict[Term, tuple[Array, Array]] = {}
        for term in terms:
            if term.kind == "axes":
                pairs[term] = (
                    shared,
                    permute(shared, perms, tuple(plain.index(a) for a in term.axes)),
                )
            else:
                few = values.reshape(len(values), -1)[
                    :, spread_rows(values[0].size, _ENTRIES // k + 1)
                ]
                raw = _ranks(
                    term.expand(few if term.kind == "labels" else values, k), list(term.axes), k
                )
                pairs[term] = raw, permute(raw, perms)
        pairs = {term: pair for term, pair in pairs.items() if not np.array_equal(*pair)}
        if not pairs:  # permuting changes nothing, as for equal entries
            return Decision(self._hinted(variable, [None, *terms])[:1])
        gains: dict[Term | None, float] = {None: 0.0}
        times = {}
        for term, pair in pairs.items():
            (before, slow), (after, time) = map(_tightness, pair)
            gains[term], times[term] = after - before, time if after > before else slow
        best = max(gains, key=lambda term: gains[term])

        def tied_with_best(term: Term | None) -> bool:
            involved = [t for t in (term, best) if t is not None]
            return not involved or gains[best] - gains[term] < times[
                involved[-1]
            ] * self._threshold(pairs[involved[0]][0][0].size)

        tied = [term for term in gains if tied_with_best(term)]
        tied = self._hinted(variable, tied) if len(tied) > 1 else tied
        if len(tied) > 1 and self.structure.steering():
            known = self._known(keep)
            links = {
                t: _dependence(pairs[t][1], known) - _dependence(pairs[t][0], known) if t else 0.0
                for t in tied
            }
            size = min(max(pairs[t][0][0].size for t in tied if t), 256) * known.shape[1]
            tied = [
                t
                for t in tied
                if max(links.values()) - links[t] < max(times.values()) * self._threshold(size)
            ]
        return Decision(tied, gains[tied[0]] if len(tied) == 1 else 0.0)


def _positions(have: Array, wanted: Array) -> Array:
    """Where each of `wanted` stands in `have`, or -1."""
    table = np.full(max(have.max(), wanted.max()) + 1, -1)
    table[have] = np.arange(len(have))
    return table[wanted]
