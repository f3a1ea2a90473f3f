"""An account of the draws: some symmetries, with every variable that follows them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.following import Follower, Hints, Part, axes_of, steps
from unswitch.discovery.matching import weights_of
from unswitch.discovery.pieces import following_pieces, shifted
from unswitch.discovery.sample import Sample
from unswitch.discovery.traces import SETTLED, tamed
from unswitch.rules.loop import spread_rows
from unswitch.symmetries.actions import Action, Along
from unswitch.symmetries.binding import dims_of
from unswitch.symmetries.groups import Permutation, Rotation, apply_all
from unswitch.symmetries.names import marks_of
from unswitch.symmetries.sites import Entry, Site

_HINTED_ROUNDS = 3
_PREDICTORS = 96
_DRAWS_A_PREDICTOR = 16


@dataclass(frozen=True, eq=False)
class Account:
    """`followers` are the sites that move, and `undecided` those with rival readings."""

    sample: Sample
    parts: Sequence[Part] = ()
    followers: Sequence[Follower] = ()
    undecided: Sequence[Follower] = ()
    restless: Sequence[str] = ()  # the parameters that still depend on the elements

    @property
    def gain(self) -> float:
        return sum(follower.gain for follower in self.followers)

    @cached_property
    def aligned(self) -> dict[str, Array]:
        """The sample's parameters, with the symmetries undone."""
        return without(self.sample, self.parts)


def without(sample: Sample, parts: Sequence[Part]) -> dict[str, Array]:
    """The sample's parameters, with some symmetries undone."""
    keys = sample.source.parameters
    own = [s.of([a for a in s.actions if a.site.variables[0] in keys], s.k) for s, _ in parts]
    values = {key: sample[key] for key in keys}
    return values | apply_all(own, [elements for _, elements in parts], values)


def replaces(action: Action, other: Action) -> bool:
    """Whether two actions would move some of the same numbers along the same axis."""
    ours, theirs = set(axes_of(action)), set(axes_of(other))
    if action.site != other.site:
        return any(_overlap(a, b) for a in action.site.entries for b in other.site.entries)
    return bool(ours & theirs) or not (ours and theirs)


def apart_from(account: Account, action: Action) -> dict[str, Array]:
    """The aligned parameters, but for the moves that an action would take the place of."""
    if not any(replaces(action, other) for s, _ in account.parts for other in s.actions):
        return account.aligned
    parts = [
        Part(s.of([a for a in s.actions if not replaces(action, a)], s.k), e)
        for s, e in account.parts
    ]
    return without(account.sample, parts)


def _overlap(first: Entry, second: Entry) -> bool:
    shared = min(len(first.index), len(second.index))
    return first.variable == second.variable and first.index[:shared] == second.index[:shared]


def _clash(site: Site, taken: Iterable[Follower]) -> list[Follower]:
    return [
        follower
        for follower in taken
        if not set(site.variables).isdisjoint(follower.site.variables)
        and any(_overlap(a, b) for a in site.entries for b in follower.site.entries)
    ]


def _disjoint(followers: Iterable[Follower]) -> list[Follower]:
    """Those that gain most without sharing a number. A whole wins a tie with its pieces."""
    moving = sorted(
        (f for f in followers if f.stay not in f.tied),
        key=lambda f: -f.gain - f.expected * f.chance,
    )
    taken: list[Follower] = []
    for follower in (f for f in moving if f.site.variable is None):
        if not _clash(follower.site, taken):
            taken.append(follower)
    for follower in (f for f in moving if f.site.variable is not None):
        rivals = _clash(follower.site, taken)
        alike = all(rival.site.variables == follower.site.variables for rival in rivals)
        if follower.gain + alike * follower.chance > sum(rival.gain for rival in rivals):
            taken = [f for f in taken if f not in rivals] + [follower]
    return taken


def _with_actions(
    parts: Sequence[Part], kept: Sequence[Sequence[Action]], followers: Sequence[Follower]
) -> list[Part]:
    return [
        Part(s.of([*kept[place], *(a for f in followers for a in f.best[place])], s.k), elements)
        for place, (s, elements) in enumerate(parts)
    ]


def _hints(sample: Sample, parts: Sequence[Part]) -> Hints:
    variables = sample.source.variables
    dims = [
        {dims_of(a.site, variables)[axis] for a in s.actions for axis in axes_of(a)}
        for s, _ in parts
    ]
    seen = {d for s, _ in parts for a in s.actions for d in dims_of(a.site, variables)}
    parameters = {key: sample[key] for key in sample.source.parameters}

    @functools.cache
    def basis() -> Array:
        aligned = without(sample, parts)
        sites = {
            a.site: None for s, _ in parts for a in s.actions if a.site.variables[0] in aligned
        }
        most = int(np.clip(len(sample.rows) // _DRAWS_A_PREDICTOR, 1, _PREDICTORS))
        flats = [site.read(aligned).reshape(len(sample.rows), -1) for site in sites]
        each = max(most // max(len(flats), 1), *(s.k for s, _ in parts))
        known = np.hstack(
            [np.zeros((len(sample.rows), 1))]
            + [tamed(f[:, spread_rows(f.shape[1], each)]) for f in flats]
        )
        known = known[:, spread_rows(known.shape[1], most)]
        known = np.hstack([known, np.abs(known)])
        left, sizes, _ = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)
        return np.asarray(left[:, sizes > 1e-6 * sizes[0]])

    lacking = [isinstance(s, Permutation) and weights_of(s, parameters) is None for s, _ in parts]
    return Hints(dims, seen.difference(*dims) | set(sample.source.observed), lacking, basis)


def _restless(sample: Sample, tested: Iterable[Follower], taken: Sequence[Follower]) -> list[str]:
    keys = [key for follower in taken if follower.restless for key in follower.site.variables]
    for follower in (f for f in tested if f.site.variable and f not in taken):
        pieces = _clash(follower.site, taken)
        own = [
            e.index for f in pieces for e in f.site.entries if e.variable == follower.site.variable
        ]
        if () not in own:
            traced = follower.traced(follower.stay, SETTLED)
            if own and traced.size == follower.values[0].size * follower.scale:
                traced = traced.reshape(follower.values.shape[1:])
                traced[tuple(np.transpose(own))] = False
            keys += follower.site.variables * bool(traced.any())
    return [key for key in dict.fromkeys(keys) if key in sample.source.parameters]


def _is_expected(site: Site, known: Sequence[Site]) -> bool:
    """Whether a site's shape or names make it likely to belong with the known ones."""
    if not site.stacked or site in known:
        return not site.entries[0].index or site.stacked
    marks = marks_of(site)
    return all(mark.isdecimal() for mark in marks) or marks in map(marks_of, known)


def explain(
    sample: Sample,
    parts: Sequence[Part],
    sites: Sequence[Site],
    *,
    keep: bool = False,
    thorough: bool = True,
) -> Account:
    """Test `sites`, and the pieces that they suggest, against the parts' elements.

    The parts' own actions are tested again with the rest, unless they are to be kept. Pieces and
    rewrites are only tried if `thorough`.
    """
    kept = [s.actions if keep else () for s, _ in parts]
    own = [action.site for s, _ in parts for action in s.actions]
    known = list(dict.fromkeys(own + [other for site in own for other in shifted(sample, site)]))
    followers = {
        site: Follower(site, sample, parts, _is_expected(site, known), thorough)
        for site in dict.fromkeys([*sites, *([] if keep else known)])
    }
    taken = _disjoint(followers.values())
    restless = _restless(sample, followers.values(), taken)
    for part in parts if restless and thorough else ():
        whole = {f.site.variable for f in taken if part.symmetry.k > 1}
        for site in following_pieces(sample, part, [key for key in restless if key not in whole]):
            if site not in followers:
                followers[site] = Follower(site, sample, parts, expected=False)
        taken = _disjoint(followers.values())

    unclear = [f for f in followers.values() if len(f.tied) > 1]

    def still_unclear() -> list[Follower]:
        return [f for f in unclear if len(f.tied) > 1 and _clash(f.site, taken) in ([], [f])]

    parameters = {key: sample[key] for key in sample.source.parameters}
    for _ in range(_HINTED_ROUNDS):  # what a hint has placed may settle another
        known_now = _with_actions(parts, kept, [f for f in taken if len(f.tied) == 1])
        for place, (symmetry, _) in enumerate(known_now):
            if not symmetry.flips and (weights := weights_of(symmetry, parameters)):
                for follower in (f for f in followers.values() if f.site != weights[0].site):
                    follower.restates(place, weights[1])
            tracked = [
                (action, steps(action, action.site.read(parameters), symmetry.k))
                for action in symmetry.actions
                if isinstance(action, Along) and action.site.variables[0] in parameters
            ]
            for follower in followers.values() if not isinstance(symmetry, Rotation) else ():
                if not _clash(follower.site, taken):
                    follower.tracks(place, tracked)
        hints, count = _hints(sample, known_now), len(taken)
        for follower in still_unclear():
            follower.settle(hints)
        if len(taken := _disjoint(followers.values())) == count:
            break
    for follower in still_unclear():
        follower.conclude(hints)
    taken = _disjoint(followers.values())
    parts = _with_actions(parts, kept, taken)
    undecided = still_unclear()
    return Account(sample, parts, taken, undecided, _restless(sample, followers.values(), taken))
