"""Judges a relabelling by the four laws, from its output draws and its verdict alone.

Whole
    For each draw the oracle finds the elements that bring the input nearest to the output. Moved
    by them, the input must be the output in every variable of every group of draws, up to
    rounding. What no symmetry moves must be unchanged, bit for bit.
Tighter
    No variable's spread may pass `LOOSER` times its spread in the draws that never switched. And
    components that can be told apart must keep one slot and one sign, but for a few `STRAYS`.
Nameless
    A case saves its variables under any names, and is judged under none of them.
Explained
    "resolved" and "unswitched" are wrong wherever a law is broken, and where the chains really
    disagree. "unswitched" is wrong if anything changed.

Fairness
--------
- Any final order, sign or orientation is right, and so is any whole turn of an angle.
- Two components count as told apart only if swapping them is 20 times less likely in every draw
  that never switched. Others may be labelled in any way that passes the bound on the spread.
  So switching among components that are alike, which no method could see, may be left in place.
- Where a true symmetry never switched, a result may leave the draws alone or apply it.
- A derived variable that is no rearrangement of itself, such as a difference of means, may be
  computed again. Since neither draws nor a likelihood give its formula, it is as right to leave it
  as it came and say "unresolved".
- Draws cannot show that a variable moves if its components are alike and independent of all else.
  The generator therefore makes them differ, unless they sum to one.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from simulated.groups import ROTATION, carry
from simulated.overlap import classes, doubts, spread
from simulated.writings import read

RIGHT, ASKED, NEEDLESS = "right", "asked", "needlessly unresolved"
FLAGGED, SILENT = "wrong and flagged", "silently wrong"
OUTCOMES = (RIGHT, ASKED, NEEDLESS, FLAGGED, SILENT)
SETTLED = ("resolved", "unswitched")

LOOSER = 1.25  # of a variance, so 12% of a standard deviation: room for doubtful draws
STRAYS = 0.005
ROUNDING = 1e-4  # of a variable's standard deviation: float32 through a rewrite and its inverse


@dataclass(frozen=True)
class Case:
    """What the oracle knows. Arrays are (draw, ...), with the chains end to end.

    `saved` is the input, keyed "name" in the posterior and "group/name" elsewhere. `truth` holds
    the plain variables as they would be had nothing switched. `derived` gives the formulas, on
    plain variables, of those that must be computed again. `names` gives the names that the
    product sees, where they differ.
    """

    saved: dict
    truth: dict
    symmetries: tuple = ()
    writings: tuple = ()
    verdicts: tuple = SETTLED
    derived: dict = field(default_factory=dict)
    names: dict = field(default_factory=dict)


class Judgement(NamedTuple):
    outcome: str
    faults: tuple = ()


def flattened(draws):
    """A dict of (chain, draw, ...) arrays, or a tree of groups, in the form of `Case.saved`."""
    if not isinstance(draws, dict):
        draws = {
            name if group == "posterior" else f"{group}/{name}": values
            for group, node in draws.children.items()
            for name, values in node.data_vars.items()
        }
    return {name: np.reshape(np.asarray(v), (-1, *v.shape[2:])) for name, v in draws.items()}


def judge(case, draws, verdict):
    """The outcome of a result with these draws and this verdict, and what is wrong with it."""
    found = flattened(draws)
    output = {name: found.get(case.names.get(name, name)) for name in case.saved}
    lost = [n for n, v in output.items() if v is None or v.shape != case.saved[n].shape]
    if lost:
        return _wrong(verdict, [f"whole: {name} is lost or reshaped" for name in lost])
    changed = any(not _identical(output[name], values) for name, values in case.saved.items())
    faults, stale = broken_laws(case, output)
    if verdict == "unswitched" and changed:
        faults.append("explained: the draws changed")
    if verdict in SETTLED:
        faults += [f"explained: {name} was not computed again" for name in stale]
        if verdict not in case.verdicts:
            faults.append(f"explained: the verdict should be {' or '.join(case.verdicts)}")
    if faults and (changed or verdict in SETTLED):
        return _wrong(verdict, faults)
    if verdict in SETTLED or (not faults and (stale or verdict in case.verdicts)):
        return Judgement(RIGHT)
    return Judgement(NEEDLESS, tuple(faults))


def _wrong(verdict, faults):
    return Judgement(SILENT if verdict in SETTLED else FLAGGED, tuple(faults))


def broken_laws(case, output):
    """The faults of the output draws, and the derived variables that they leave out of date."""
    spoilt = [
        name
        for name, values in output.items()
        if not np.array_equal(np.isfinite(values), np.isfinite(case.saved[name]))
    ]
    if spoilt:
        return [f"whole: {name} is not finite" for name in spoilt], []
    before, after = read(case.writings, case.saved), read(case.writings, output)
    expected, _ = carry(case.symmetries, before, after)
    moving = [name for name in after if any(name in s.axes for s in case.symmetries)]
    faults, stale = [], []
    for name, values in after.items():
        if name in moving:
            if not _close(values, expected[name]):
                faults.append(f"whole: {name} is torn from the rest")
        elif name in case.derived and _close(values, case.derived[name](after)):
            continue
        elif not _identical(values, before[name]):
            faults.append(f"whole: {name} should not change")
        elif name in case.derived:
            stale.append(name)
    for name in moving:
        found, least = spread(after[name]), spread(case.truth[name])
        if found > LOOSER * least:
            faults.append(f"tighter: {name} has a variance of {found:.3g}, for {least:.3g}")
    if not faults:
        _, elements = carry(case.symmetries, case.truth, after)
        for symmetry, net in zip(case.symmetries, elements, strict=True):
            if (share := _strays(symmetry, net, case.truth)) > STRAYS:
                faults.append(f"tighter: {share:.1%} of the draws still switch")
    return faults, stale


def _strays(symmetry, net, truth):
    """The share of draws whose `net` element, from truth to output, is clearly unusual."""
    if symmetry.group == ROTATION or (net == net[0]).all():
        return 0.0
    swaps, flips = doubts(symmetry, truth)
    kinds = classes(swaps > 0)
    signed = (flips == 0) & (np.bincount(kinds)[kinds] == 1)
    source = np.abs(net).argmax(axis=2)
    contents = 2 * kinds[source] + (signed[source] & (net.sum(axis=2) < 0))
    return 1 - np.unique(contents, axis=0, return_counts=True)[1].max() / len(net)


def _identical(first, second):
    return np.array_equal(first, second, equal_nan=True)


def _close(found, wanted):
    room = ROUNDING * wanted.std() + 4 * np.finfo(np.float32).eps * np.abs(wanted)
    return bool((np.abs(found - wanted) <= room).all())
