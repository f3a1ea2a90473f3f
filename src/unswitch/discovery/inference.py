"""Symmetries from the draws alone.

Each seed is grown into an account: it is matched, and every variable is tested against its
elements. The account that shortens the description most is taken if it is convincing. Whatever
still shows a sign of switching then seeds a further symmetry, until nothing does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array, LimitError
from unswitch.discovery import questions
from unswitch.discovery.account import Account, apart_from, explain, without
from unswitch.discovery.exchange import Exchange
from unswitch.discovery.following import Part
from unswitch.discovery.judging import (
    FEW_COMPONENTS,
    cost,
    is_convincing,
    is_mirrored,
    is_mixture,
    is_sound,
    is_weights_alone,
    may_be_collinear,
)
from unswitch.discovery.pieces import entries_of, pools, trading_sets
from unswitch.discovery.pilot import pilot
from unswitch.discovery.sample import Sample, Source, thinned
from unswitch.discovery.score import CONVINCING
from unswitch.discovery.screen import Finding, screen
from unswitch.discovery.seeds import Seed, component_axes, seed_view, seeds, shows
from unswitch.draws.convergence import DISAGREE, half_chain_moments, rhat
from unswitch.permutations.assignment import MAX_COMPONENTS
from unswitch.symmetries.actions import Along, Labels
from unswitch.symmetries.codes import sums_to_one
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Rotation, Sign, SignedPermutation
from unswitch.symmetries.names import entry_at, stacks
from unswitch.symmetries.sites import Site

MOST_SYMMETRIES = 12
_FAILURES = 8  # accounts that do not convince, after which no more seeds are grown in a round
_TRIAL_DRAWS = 64
_CLEAN_ADVANTAGE = 8  # an account that leaves no trace beats one that saves this many times more
_CLOSE = 0.02  # of the gain: accounts that are closer than this fit equally well
_MOST_OVERLAPPING = 64  # components that are looked for where they leave no hole
_SELDOM = 0.25  # of the draws


class Grown(NamedTuple):
    account: Account
    seed: Seed
    saving: float  # its gain over the account before, less the cost of its elements

    @property
    def lone(self) -> bool:
        """Whether the last part reorders many single numbers, and nothing follows them."""
        symmetry, values = self.account.parts[-1].symmetry, self.account.aligned
        own = [a for a in symmetry.actions if a.site.variables[0] in values]
        single = len(own) == 1 and isinstance(own[0], Along) and own[0].site.read(values).ndim == 2
        return single and not symmetry.flips and symmetry.k > 2

    @property
    def clean(self) -> bool:
        """Whether the last part leaves no trace of itself in what it moves."""
        return set(self.account.parts[-1].symmetry.variables).isdisjoint(self.account.restless)


def sites_of(source: Source, keys: Sequence[str]) -> list[Site]:
    """Some variables, and the stacks that their names propose."""
    named = stacks({key: source.variables[key] for key in keys})
    return [*map(Site.of, keys), *dict.fromkeys(named.values())]


def _smallest_group(part: Part) -> Part:
    """Signed permutations whose order never changes are signs."""
    symmetry, elements = part
    if (
        isinstance(symmetry, SignedPermutation)
        and not Elements(elements.permutations).moved().any()
    ):
        signed = [a for a in symmetry.actions if isinstance(a, Along) and a.signed]
        return Part(Sign.of(signed, symmetry.k), elements)
    return part


def _start(account: Account, seed: Seed) -> Part:
    """The seed, matched with the other symmetries undone but on its own numbers."""
    values, chains = apart_from(account, seed.action), account.sample.chains
    return _smallest_group(
        Part(seed.symmetry, pilot(seed.symmetry, values, chains, seed.finding.window))
    )


def _blocks(grown: Grown, source: Source) -> list[Seed]:
    """If an account moves nothing but several separate sets of single numbers, a seed for each.

    Such a swap of two blocks is one symmetry of two components, and not any order of them all.
    """
    symmetry, elements = grown.account.parts[-1]
    own = [action for action in symmetry.actions if action.site.variables[0] in source.parameters]
    if symmetry.flips or len(own) != 1 or not isinstance(own[0], Along) or own[0].fixed:
        return []
    site, orbits = own[0].site, elements.orbits()
    sets = [np.flatnonzero(orbits == orbit) for orbit in np.flatnonzero(np.bincount(orbits) > 1)]
    if site.read(grown.account.aligned).ndim > 2 or len(sets) < 2:
        return []
    key = site.variables[0]
    entries = (
        site.entries
        if site.stacked
        else [entry_at(key, source.variables[key], (j,)) for j in range(symmetry.k)]
    )
    return [
        replace(
            grown.seed,
            symmetry=Permutation.of([Along(Site.of([entries[j] for j in chosen]))], len(chosen)),
        )
        for chosen in sets
    ]


def _joined(found: Sequence[Seed]) -> Iterator[Seed]:
    """Seeds with the same K in different variables, as one: together they may be further apart."""
    plain = [
        s for s in found if isinstance(s.symmetry, Permutation) and s.symmetry.k <= FEW_COMPONENTS
    ]
    for k in dict.fromkeys(seed.symmetry.k for seed in plain):
        own = {s.symmetry.variables: s for s in reversed(plain) if s.symmetry.k == k}
        if len(own) > 1:
            first, *_ = members = list(own.values())[::-1]
            yield replace(first, symmetry=Permutation.of([seed.action for seed in members], k))


def _mixes(view: Array, chains: int) -> bool:
    """Whether the chains agree on a view, as they must if its entries switch freely."""
    moments = half_chain_moments(thinned(view).reshape(len(view), -1), chains)
    return bool(np.median(rhat(moments)) < DISAGREE)


def _expense(seed: Seed) -> tuple[bool, ...]:
    symmetry = seed.symmetry
    many = symmetry.k > FEW_COMPONENTS
    return (
        many,
        isinstance(symmetry, Rotation),
        symmetry.flips,
        many and symmetry.k > 4 * FEW_COMPONENTS,
    )


class Inference:
    """The search among one set of draws. `fixed` names variables that are not to be examined."""

    def __init__(self, source: Source, sample: Sample, keys: Sequence[str]) -> None:
        self.source, self.sample = source, sample
        self.keys = [key for key in keys if key in source.parameters]
        self.sites = sites_of(source, keys)
        self.account = Account(sample)
        self.costs: list[float] = []  # of each part's elements

    def _scored(self, seed: Seed, part: Part, *, thorough: bool = True) -> Grown:
        account = explain(self.sample, [*self.account.parts, part], self.sites, thorough=thorough)
        length = cost(account.parts[-1], account.aligned, seed.finding.window)
        return Grown(account, seed, account.gain - self.account.gain - length)

    def grow(self, seed: Seed, part: Part, *, thorough: bool = True) -> Grown:
        """Add what follows a seed, and match again on all of it."""
        first = self._scored(seed, part, thorough=thorough)
        *others, (symmetry, elements) = first.account.parts
        if len(symmetry.actions) < 2 or isinstance(symmetry, Rotation) or not is_sound(symmetry):
            return first
        if not (first.account.restless or first.account.undecided):
            return first
        again = pilot(
            symmetry, without(self.sample, others), self.sample.chains, seed.finding.window
        )
        changes = elements.inverse().then(again).codes()
        if (changes == changes[0]).all():
            return first
        second = self._scored(seed, _smallest_group(Part(symmetry, again)), thorough=thorough)
        return max(second, first, key=lambda grown: (grown.clean, grown.saving))

    def _narrower(self, seed: Seed, part: Part, mirrored: bool) -> Iterator[Seed]:
        """The seed without the entries that do not take part in it."""
        symmetry, elements = part
        action, site = seed.action, seed.action.site
        if not isinstance(action, Along) or site.variable is None:
            return
        values = self.sample[site.variable]
        if isinstance(symmetry, Sign) and symmetry.k == 1 and 1 < values[0].size <= 128:
            index = tuple(
                map(
                    int,
                    np.unravel_index(seed.finding.coordinate % values[0].size, values.shape[1:]),
                )
            )
            entry = entry_at(site.variable, self.source.variables[site.variable], index)
            yield replace(seed, symmetry=Sign.of([Along(Site.of(entry), ())], 1))
        still = np.flatnonzero((elements.permutations == np.arange(symmetry.k)).all(axis=0))
        lengths = {n for own in self.sample.source.values.values() for n in own.shape[1:]}
        if isinstance(symmetry, Permutation) and mirrored and 0 < len(still) <= symmetry.k - 2:
            options = dict.fromkeys([tuple(map(int, still)), *((int(j),) for j in still[[0, -1]])])
            for fixed in (own for own in options if symmetry.k - len(own) in lengths):
                narrow = Permutation.of([replace(action, fixed=fixed)], symmetry.k - len(fixed))
                yield replace(seed, symmetry=narrow)

    def _left(self, found: Sequence[Seed]) -> list[Seed]:
        """The seeds that the account so far leaves, or that only show now that it is undone."""
        account = self.account
        moved = {key for symmetry, _ in account.parts for key in symmetry.variables}
        shown = {key for seed in found for key in seed.symmetry.variables}
        done = {
            key
            for follower in account.followers
            if follower.site.variable and follower.values.ndim <= 2 and not follower.restless
            for key in follower.site.variables
        }
        keys = (moved | shown).intersection(self.keys) - done
        sites = [site for site in self.sites if keys.issuperset(site.variables)]
        return seeds(sites, account.aligned, self.sample.chains)

    def _scattered(self, keys: Sequence[str]) -> list[Seed]:
        values = self.account.aligned
        sets = [
            s for pool in pools(entries_of(self.sample, keys)) for s in trading_sets(values, pool)
        ]
        sets = [
            s
            for s in sets
            if len(s.variables) > 1 or len(s.entries) < values[s.variables[0]].shape[1]
        ]
        return seeds(sets, values, self.sample.chains)

    def _is_complete(self, grown: Grown) -> bool:
        """Whether an account moves whole axes of several variables, and leaves no trace."""
        symmetry, followers = grown.account.parts[-1].symmetry, grown.account.followers
        plain = all(f.site.variable for f in followers) and not grown.account.restless
        return plain and (len(symmetry.variables) > 1 or any(f.values.ndim > 2 for f in followers))

    def _is_worth(self, seed: Seed, rivals: Sequence[Grown]) -> bool:
        """Whether a seed could still beat the convincing accounts so far."""
        if seed.symmetry.k > MAX_COMPONENTS or (
            isinstance(seed.action, Labels) and not self.source.labels
        ):
            return False
        for rival in rivals:
            symmetry, aligned = rival.account.parts[-1].symmetry, rival.account.aligned
            if _holds(rival, seed):
                return False
            if set(seed.symmetry.variables).isdisjoint(symmetry.variables):
                continue
            if seed.symmetry.k > max(symmetry.k, FEW_COMPONENTS) and is_mixture(symmetry, aligned):
                return False
            rotates = isinstance(seed.symmetry, Rotation)
            if rotates and (is_mixture(symmetry, aligned) or not shows(seed.symmetry, aligned)):
                return False
            larger = seed.symmetry.log_order > symmetry.log_order
            settled = larger or (seed.symmetry.flips and is_mixture(symmetry, aligned))
            if (
                settled
                and not isinstance(seed.symmetry, Rotation)
                and screen(seed_view(seed.symmetry, aligned), self.sample.chains) is None
            ):
                return False
        return True

    def _passes_trial(self, seed: Seed) -> bool:
        """Whether a seed with many components, which is costly to match, holds on a few draws."""
        if seed.symmetry.k <= FEW_COMPONENTS:
            return True
        rows = self.sample.some(_TRIAL_DRAWS, seed.finding.rare)
        few = Account(
            self.sample.at(rows),
            [Part(s, e[rows]) for s, e in self.account.parts],
        )
        return is_mirrored(few, _start(few, seed), seed)

    def _rivals(self, found: Sequence[Seed], ranked: list[Grown]) -> None:
        """Add to `ranked` the convincing accounts that grow from some seeds, the cheapest first."""
        queue = sorted(found, key=_expense)
        failures = 0
        while queue and failures < _FAILURES:
            seed = queue.pop(0)
            if not self._is_worth(seed, ranked) or not self._passes_trial(seed):
                continue
            part = _start(self.account, seed)
            if not part.elements.moved().any():
                continue
            mirrored = is_mirrored(self.account, part, seed)
            if mirrored:
                grown = self.grow(seed, part)
                if blocks := _blocks(grown, self.source):
                    queue[:0] = blocks
                    continue
                convincing = is_convincing(grown.account, self.account, seed, grown.saving)
                plain = seed.finding.share > 0 or seed.finding.window == 0
                convincing = convincing and (plain or not is_weights_alone(grown.account))
                ranked += [grown] * convincing
                failures += not convincing
                if convincing and not grown.account.restless:
                    continue
            queue[:0] = (
                self._narrower(seed, part, mirrored)
                if seed in found and len(seed.symmetry.actions) == 1
                else ()
            )

    def _best(self, found: Sequence[Seed]) -> Grown | None:
        """The best convincing account. Of those that fit equally well, the simplest."""
        ranked: list[Grown] = []
        self._rivals(found, ranked)
        if not any(map(self._is_complete, ranked)):
            self._rivals(list(_joined(found)), ranked)
        if not any(map(self._is_complete, ranked)):
            settled = {key for s, _ in self.account.parts for key in s.variables}
            keys = [
                k
                for k in self.keys
                if k in self.account.restless
                or k not in settled
                or any(k in s.symmetry.variables for s in found)
            ]
            self._rivals(self._scattered(keys), ranked)
        if not ranked:
            return None
        most = max(g.saving for g in ranked)
        if any(g.clean and not g.lone for g in ranked):  # sorting one vector always gains a little
            ranked = [
                g
                for g in ranked
                if not g.lone or g.saving > 2 * max(r.saving for r in ranked if not r.lone)
            ]
        ranked = [g for g in ranked if g.clean and g.saving > most / _CLEAN_ADVANTAGE] or ranked
        most = max(g.saving for g in ranked)
        close = [g for g in ranked if g.saving > most - _CLOSE * abs(most) - CONVINCING]
        best, *rivals = sorted(close, key=_simplicity)
        for rival in rivals:
            if _simplicity(rival)[:-1] == _simplicity(best)[:-1] and _disputes(best, rival):
                raise questions.which_account(
                    *([s for s, _ in g.account.parts] for g in (best, rival))
                )
        return best

    def _overlapping(self) -> Grown | None:
        """Components that leave no hole: they need weights beside them, or else a question."""
        values, chains = self.account.aligned, self.sample.chains
        claimed = {key for s, _ in self.account.parts for key in s.variables}
        axes = [
            Permutation.of([action], k)
            for site in self.sites
            if claimed.isdisjoint(site.variables) and set(site.variables) <= set(self.keys)
            if (own := site.read(values)).dtype.kind in "fc"
            for action in component_axes(site, own)
            if (k := action.sizes(own)[0]) <= _MOST_OVERLAPPING and len(action.axes) == 1
        ]
        views = {axis: seed_view(axis, values) for axis in axes}
        axes = [axis for axis in axes if _mixes(views[axis], chains)]
        exchanges = {axis: Exchange(view, chains) for axis, view in views.items()}
        shares = {axis for axis, view in views.items() if sums_to_one(view, 0)}
        doubt = None
        for axis in sorted(axes, key=shares.__contains__):
            peers = [p for p in axes if p.k == axis.k and p.variables != axis.variables]
            weights = [
                p for p in peers if p in shares and views[p].shape[2] == 1 and axis not in shares
            ]
            pairs = exchanges[axis].suspects()
            alike = [p for p in peers if exchanges[p].alike[pairs].all()]
            suspect = (
                bool(pairs.any())
                and len(alike) == len(peers)
                and bool(peers or (pairs.any(0).all() and (axis not in shares or len(axes) == 1)))
            )
            if not (weights or suspect or (pairs.any() and axis not in shares)):
                continue
            backing = [p for p in weights if pairs.any() and p in alike]
            together = [axis, *(alike if backing else ())]
            actions = {a.site: a for p in reversed(together) for a in p.actions}
            joint = Permutation.of(list(actions.values())[::-1], axis.k)
            seed = Seed(joint, Finding(0.0, np.arange(chains)))
            part = _start(self.account, seed)
            if not part.elements.moved().any():
                continue
            grown = self.grow(seed, part) if backing else self._scored(seed, part, thorough=False)
            if not grown.account.parts[-1].symmetry.actions:
                continue
            convincing = is_convincing(
                grown.account, self.account, seed, grown.saving
            ) and is_mirrored(self.account, part, seed)
            seldom = grown.account.parts[-1].elements.moved().mean() < _SELDOM
            if backing or (weights and convincing and seldom):
                return grown if backing else self.grow(seed, part)
            if doubt is None and (suspect or convincing):
                doubt = grown
        if doubt is not None:
            raise questions.whether_symmetric(
                doubt.account,
                "overlap and depend on each other, as components that switch freely do",
            )
        return None

    def _prune(self) -> None:
        """Drop each earlier symmetry that the later ones have made needless."""
        for place in reversed(range(len(self.account.parts) - 1)):
            parts = list(self.account.parts)
            dropped = parts.pop(place)
            rest = explain(self.sample, parts, self.sites)
            if not is_sound(dropped.symmetry) or self.account.gain - rest.gain < self.costs[place]:
                self.account = rest
                del self.costs[place]

    def run(self, found: list[Seed], asking: bool) -> list[Part]:
        """The symmetries, starting from the seeds of all the draws."""
        for _ in range(MOST_SYMMETRIES):
            best = self._best(found) or (self._overlapping() if asking else None)
            if best is None:
                break
            if is_weights_alone(best.account) and asking:
                raise questions.whether_symmetric(
                    best.account, "trade places, and nothing follows them"
                )
            if may_be_collinear(best.account):
                if not asking:
                    break
                raise questions.whether_symmetric(
                    best.account, "trade places as the coefficients of collinear predictors also do"
                )
            self.costs.append(best.account.gain - self.account.gain - best.saving)
            self.account = best.account
            self._prune()
            found = self._left(found)
        for follower in self.account.undecided if asking else ():
            raise questions.how_it_moves(self.account, follower)
        for seed in (
            seed
            for seed in found
            if seed.symmetry.k > MAX_COMPONENTS and not len(seed.finding.rare)
        ):
            raise LimitError(
                f"The {seed.symmetry.k} entries of {seed.action.describe()} trade places, and "
                f"matching takes at most {MAX_COMPONENTS}. State them, with method='order'."
            )
        return list(self.account.parts)


def _holds(grown: Grown, seed: Seed) -> bool:
    """Whether an account already moves a seed's numbers as the seed would."""
    symmetry = grown.account.parts[-1].symmetry
    same_group = type(symmetry) is type(seed.symmetry) and symmetry.k == seed.symmetry.k
    return same_group and set(seed.symmetry.actions) <= set(symmetry.actions)


def _simplicity(grown: Grown) -> tuple[float, ...]:
    """Among accounts that fit equally well: the one that leaves least, and then the plainest."""
    symmetry = grown.account.parts[-1].symmetry
    rewritten = sum(not isinstance(a, Along | Labels) or bool(a.fixed) for a in symmetry.actions)
    pieces = any(a.site.entries[0].index or a.site.scattered for a in symmetry.actions)
    named = sum(a.site.stacked for a in symmetry.actions) * -symmetry.k * (not pieces)
    lone = grown.lone
    rank = [Permutation, Sign, SignedPermutation, Rotation].index(type(symmetry))
    return (
        len(grown.account.restless),
        rank,
        rewritten,
        lone,
        pieces,
        named,
        symmetry.flips * symmetry.k,
        -grown.saving,
    )


def _disputes(first: Grown, second: Grown) -> bool:
    """Whether two accounts move one variable along different axes."""
    ours, theirs = (
        {a.site: a.axes for a in g.account.parts[-1].symmetry.actions if isinstance(a, Along)}
        for g in (first, second)
    )
    shared = ours.keys() & theirs.keys()
    return ours.keys() == theirs.keys() and any(
        set(ours[s]) & set(theirs[s]) and ours[s] != theirs[s] for s in shared
    )


def infer(source: Source, keys: Sequence[str], *, asking: bool = True) -> list[Part]:
    """The symmetries that the variables `keys` show, with their elements on a sample."""
    parameters = [key for key in keys if key in source.parameters]
    if not parameters:
        return []
    found = seeds(sites_of(source, parameters), source.values, source.chains)
    discrete = [seed.finding for seed in found if not isinstance(seed.symmetry, Rotation)]
    chains = max((finding.chains for finding in discrete), key=len, default=None)
    rare = [finding.rare for finding in discrete if len(finding.rare)]
    return Inference(source, source.sample(chains, rare), keys).run(found, asking)
