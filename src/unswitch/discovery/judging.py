"""Whether an account's newest symmetry is real."""

from __future__ import annotations

import math

import numpy as np

from unswitch.core.errors import Array
from unswitch.discovery.account import Account, apart_from
from unswitch.discovery.following import Part
from unswitch.discovery.matching import weights_of
from unswitch.discovery.pilot import pilot_view
from unswitch.discovery.profiles import sharpest
from unswitch.discovery.score import CONVINCING, Code, autocorrelation_time, naming, turns
from unswitch.discovery.seeds import Seed
from unswitch.discovery.traces import PLAIN_SHIFT, Moves
from unswitch.symmetries.actions import Along, Labels, real_view
from unswitch.symmetries.groups import Symmetry
from unswitch.symmetries.sites import Values

FEW_COMPONENTS = 12

_TURNING = 0.5  # radians: smaller rotations cannot be told from noise in a straight line
_MOSTLY = 0.75
_BATCHES = 6  # in each chain, for the error of its mean
_SPIKE = 2.0  # times narrower, or more peaked, than a normal distribution like its rivals


def cost(part: Part, values: Values, window: int = 1) -> float:
    """The length of a part's elements, which hold for `window` draws at a time."""
    symmetry, elements = part
    precision = 1.0
    if elements.rotations is not None:
        views = [
            real_view(a, a.site.read(values), symmetry.k)
            for a in symmetry.actions
            if a.site.variables[0] in values and isinstance(a, Along) and len(a.axes) == 1
        ]
        signal = sum(np.sum(v.mean(axis=0) ** 2) / (v.var(axis=0).mean() + 1e-300) for v in views)
        precision = math.sqrt(symmetry.k / (signal + 1e-9))
    return naming(symmetry, elements, precision) / (window or len(elements) / 16)


def _saving_by_chain(before: Array, after: Array, part: Part, chains: int) -> float:
    """The score of the chains' means of numbers (S, m), for elements that differ between chains.

    Each chain is then one observation, however long. The best set of chains is taken.
    """
    before, after = (
        numbers.reshape(chains, len(numbers) // chains, -1) for numbers in (before, after)
    )
    size = max(after.shape[1] // _BATCHES, 1)
    batches = after[:, : after.shape[1] // size * size].reshape(chains, -1, size, after.shape[2])
    error = batches.mean(axis=2).var(axis=1, ddof=1).mean(axis=0) / batches.shape[1]
    error += (
        1e-6 * before.var(axis=(0, 1))
        + after.var(axis=1).mean(axis=0) / after.shape[1] / 4
        + 1e-300
    )
    before, after, kept = before.mean(axis=1), after.mean(axis=1), list(range(chains))
    middles = np.arange(chains) * (length := len(part.elements) // chains) + length // 2
    best = -math.inf
    while len(kept) > 1:
        raw, aligned = (np.maximum(m[kept].var(axis=0, ddof=1), error) for m in (before, after))
        gain = (len(kept) - 1) * np.log(raw / aligned).sum() / 2
        naming = (len(kept) - 1) * _naming_one(part, middles[kept])
        best = max(best, float(gain - naming - (chains - len(kept)) * math.log(chains)))
        kept.pop(int(np.sum((after[kept] - np.median(after[kept], 0)) ** 2 / aligned, 1).argmax()))
    return best


def _naming_one(part: Part, rows: Array) -> float:
    """The length of one element, if only the slots that move in these rows can."""
    codes, k = part.elements.codes()[rows], part.symmetry.k
    moving = int((codes != codes[0]).any(axis=0).sum())
    arrangements = math.lgamma(k + 1) - math.lgamma(k - moving + 1)
    return part.symmetry.permutes * arrangements + part.symmetry.flips * moving * math.log(2)


def is_mirrored(account: Account, part: Part, seed: Seed) -> bool:
    """Whether a seed's moved draws would look like the rest, and not merely be nearer to them."""
    if part.elements.rotations is not None:
        return bool(np.count_nonzero(turns(part.elements.rotations) > _TURNING) > 2)
    raw = apart_from(account, seed.action)
    moved = raw | part.symmetry.apply(raw, part.elements)
    before, after = (pilot_view(seed.action, v, seed.symmetry.k) for v in (raw, moved))
    if seed.finding.window == 0:
        return _saving_by_chain(before, after, part, account.sample.chains) > 0
    if seed.symmetry.k > FEW_COMPONENTS and not isinstance(seed.action, Labels):
        saving = Code().length(before) - Code().length(after) - cost(part, raw, seed.finding.window)
        if saving < 0:  # too costly to grow on the chance that its followers would pay
            return False
    best = sharpest(np.abs(before) if seed.symmetry.flips else before)[0][:4]
    moves = Moves(part.elements)
    moving = moves.shifts(before[:, :, best]) > PLAIN_SHIFT
    left = moves.shifts(after[:, :, best])[moving] > PLAIN_SHIFT
    return not moving.any() or bool(left.mean() < _MOSTLY)


def is_convincing(account: Account, seed: Seed, saving: float) -> bool:
    """Whether the last part, grown from `seed`, saves more than chance would."""
    part = account.parts[-1]
    if not is_sound(part.symmetry) or not part.elements.moved().any():
        return False
    if seed.finding.window == 0:
        return _saving_by_chain(*account.moved_numbers(), part, account.sample.chains) > CONVINCING
    return bool(saving > autocorrelation_time(account.moved_numbers()[1]) * CONVINCING)


def is_sound(symmetry: Symmetry) -> bool:
    """Whether a symmetry has actions, and one that shows the signs if it changes any."""
    signed = (isinstance(a, Along) and a.signed and len(a.axes) < 2 for a in symmetry.actions)
    return any(signed) if symmetry.flips else bool(symmetry.actions)


def is_mixture(symmetry: Symmetry, values: Values) -> bool:
    """Whether weights or labels move with a symmetry."""
    labelled = any(isinstance(action, Labels) for action in symmetry.actions)
    return labelled or (not symmetry.flips and weights_of(symmetry, values) is not None)


def _has_spike(view: Array) -> bool:
    """Whether one slot sits at zero as a coefficient does that a sparse prior has switched off."""
    size = np.median(np.abs(view), axis=0)
    spread = np.median(np.abs(view - np.median(view, axis=0)), axis=0)
    peaked = (0.67 * view.std(axis=0) > _SPIKE * spread) | (_SPIKE * spread < spread.max(axis=0))
    return bool(np.all((peaked & (size <= 1.5 * spread)).any(axis=0)))


def may_be_collinear(account: Account) -> bool:
    """Whether the last part could be coefficients that stand in for each other.

    Under a sparse prior two collinear predictors trade places just as labels do. What marks them
    is that no weights or labels move with them, and that most of their vector stays put or they
    trade a value for a zero.
    """
    symmetry, elements = account.parts[-1]
    values = account.aligned
    own = [action for action in symmetry.actions if action.site.variables[0] in values]
    if symmetry.flips or is_mixture(symmetry, values):
        return False
    moving = np.flatnonzero((elements.permutations != np.arange(symmetry.k)).any(axis=0))
    shares: dict[str, list[float]] = {}
    for action in (a for a in own if isinstance(a, Along)):
        view = real_view(action, action.site.read(values), symmetry.k)
        if view.shape[2] > 1:
            return False
        if _has_spike(view[:, moving]):
            return True
        size = sum(values[key][0].size for key in action.site.variables)
        shares.setdefault(action.site.variables[0], []).append(len(moving) / size)
    return bool(shares) and all(len(own) == 1 and own[0] <= 0.5 for own in shares.values())
