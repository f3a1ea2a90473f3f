"""Equivalence classes representatives (Papastamoulis and Iliopoulos), plain and iterative."""

from __future__ import annotations

from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.permutations.ties import first_best
from unswitch.rules import allocations
from unswitch.rules.arrays import count_components, labels
from unswitch.rules.classification import Probabilities, add_relabelled
from unswitch.rules.loop import STARTS, Criterion, Labelling, match_once, recentre


class _Mismatches(Criterion):
    """The centre is a pivot allocation: each observation's most frequent label."""

    def __init__(self, z: Array, k: int, ties: Array | None, size: int = 0) -> None:
        super().__init__(len(z), k, size or z.shape[1], ties)
        self.z = z

    def load(self, rows: slice | Array) -> Any:
        allocations.check_range(z := self.z[rows], self.k)
        return z, allocations.first_seen(z, self.k)

    def keys(self, block: Any) -> Array:
        return block[1]

    def costs(self, block: Any, centre: Array) -> Array:
        return allocations.mismatches(block[0], centre, self.k)

    def total(self, block: Any, perms: Array, centre: Any) -> Array:
        return allocations.votes(block[0], perms)

    def update(self, sums: Array, draws: int, centre: Any) -> tuple[Array, float]:
        return sums.argmax(axis=0), float(draws * sums.shape[1] - sums.max(axis=0).sum())

    def drift(self, old: Array, new: Array) -> float:
        return 2.0 * np.count_nonzero(old != new)


class _MismatchesToProbable(_Mismatches):
    """The pivot is each observation's most probable label."""

    def __init__(self, z: Array, p: Probabilities, ties: Array | None) -> None:
        super().__init__(z, p.shape[2], ties, z.shape[1] * p.shape[2])
        self.p = p

    def load(self, rows: slice | Array) -> Any:
        return super().load(rows)[0], self.p.block(rows)

    def total(self, block: Any, perms: Array, centre: Any) -> Array:
        return np.stack([allocations.votes(block[0], perms), add_relabelled(block[1], perms)])

    def update(self, sums: Array, draws: int, centre: Any) -> tuple[Array, float]:
        pivot = first_best(sums[1], axis=0)
        return pivot, float(draws * len(pivot) - sums[0, pivot, np.arange(len(pivot))].sum())


def ecr(
    z: Any, pivot: Any, *, k: int | None = None, ties: Array | None = None, margins: bool = False
) -> Labelling:
    """Minimise the allocations `z` (S, n) that differ from `pivot` (n). Labels count from 0.

    Give `k` if the last component may be empty in every draw.
    """
    z, pivot = labels(z, "z", 2), labels(pivot, "pivot", 1)
    if len(pivot) != z.shape[1]:
        raise InputError(f"pivot has {len(pivot)} labels, and each draw of z has {z.shape[1]}.")
    k = count_components(k, z, pivot)
    allocations.check_range(pivot := pivot.astype(np.int64), k)
    return match_once(_Mismatches(z, k, ties), pivot, margins)


def ecr_iterative_1(
    z: Any,
    *,
    k: int | None = None,
    ties: Array | None = None,
    starts: int = STARTS,
    margins: bool = False,
) -> Labelling:
    """ECR about each observation's most frequent label, which is the result's `centre`."""
    z = labels(z, "z", 2)
    return recentre(_Mismatches(z, count_components(k, z), ties), starts=starts, margins=margins)


def ecr_iterative_2(
    z: Any, p: Any, *, ties: Array | None = None, starts: int = STARTS, margins: bool = False
) -> Labelling:
    """ECR about each observation's most probable label, under the mean of `p` (S, n, K)."""
    z, p = labels(z, "z", 2), Probabilities.of(p)
    if p.shape[:2] != z.shape:
        raise InputError(f"z is (draws, n) = {z.shape}, and p is (draws, n, K) = {p.shape}.")
    return recentre(_MismatchesToProbable(z, p, ties), starts=starts, margins=margins)
