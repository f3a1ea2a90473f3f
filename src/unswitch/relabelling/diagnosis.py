"""What remains after relabelling: chains that disagree, and components too alike to tell apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unswitch.core.errors import Array, InputError
from unswitch.draws.containers import Draws
from unswitch.draws.convergence import disagreeing, half_chain_moments, rhat, stray_chains
from unswitch.permutations.algebra import identity, permute
from unswitch.relabelling.dependence import Moves, ranks
from unswitch.relabelling.switching import Axis
from unswitch.relabelling.terms import Structure, component_view, on_circle
from unswitch.rules.gaussian import Gaussian
from unswitch.rules.loop import spread_rows

_STILL_MOVING = 1.0  # the shift with the permutations, in standard deviations
CONFUSION = 0.03  # the mean probability of a swap above which two components are named


@dataclass(frozen=True)
class Diagnosis:
    """Each variable's largest R-hat, those that disagree, the chains at fault, and any skipped."""

    rhats: dict[str, float]
    variables: list[str]
    chains: list[int]
    log_densities: list[float] | None  # each chain's mean
    skipped: list[str]


def judged(draws: Draws, structure: Structure) -> list[str]:
    """The posterior's variables for which R-hat means something: numbers that are not labels."""
    labels = {
        name
        for term in structure.terms
        if term.kind == "labels"
        for name in structure.members(term.key)
    }
    return [
        key
        for key, v in draws.posterior.items()
        if key not in labels and v.values.dtype.kind in "fiub"
    ]


def diagnose(
    draws: Draws, structure: Structure, changed: Mapping[str, Array], periods: Mapping[str, float]
) -> Diagnosis:
    """Judge the relabelled posterior and its log density."""
    series = {
        key: changed.get(key, draws.variables[key].values) for key in judged(draws, structure)
    }
    density = draws.log_density()
    if (
        density is not None
        and np.isfinite(density).all()
        and not {"lp", "lp__", "deviance"} & set(series)
    ):
        series["the log density"] = density
    if not series and not structure.terms:
        raise InputError("The posterior holds no numbers with the dimensions 'chain' and 'draw'.")
    moments = {}
    for key, values in series.items():
        flat = values.reshape(len(values), -1)
        moments[key] = half_chain_moments(
            on_circle(flat, periods[key]) if key in periods else flat, draws.chains
        )
    finite = {key: np.isfinite(m).all(axis=(0, 1, 2)) for key, m in moments.items()}
    skipped = [key for key in moments if not finite[key].all()]
    moments = {key: m[..., finite[key]] for key, m in moments.items() if finite[key].any()}
    if skipped and not moments:
        raise InputError(
            f"{skipped[0]!r} has NaN or infinite draws. Drop them, or repair the model."
        )

    tests = sum(m.shape[-1] for m in moments.values())
    rhats = {key: rhat(m) for key, m in moments.items()}
    flags = {key: disagreeing(m, draws.draws, tests) for key, m in moments.items()}
    variables = sorted(
        (key for key in flags if flags[key].any()), key=lambda key: -rhats[key].max()
    )
    means = None if density is None else draws.by_chain(density).mean(axis=1).tolist()
    chains = []
    if variables:
        worst = np.concatenate([moments[key][..., flags[key]] for key in variables], axis=-1)
        chains = stray_chains(worst[..., np.argsort(-rhat(worst))[:200]], draws.draws, tests, means)
    return Diagnosis(
        {key: float(np.sqrt(r.max() ** 2 - 1 / (draws.draws // 2))) for key, r in rhats.items()},
        variables,
        chains,
        means,
        skipped,
    )


def still_switching(
    draws: Draws, structure: Structure, changed: Mapping[str, Array], perms: Array, clear: Array
) -> list[str]:
    """The variables that switch even now, which R-hat cannot see if the labels switched freely.

    Either they react to the permutations of the `clear` slots, or parts of them switch on their
    own.
    """
    rare = np.flatnonzero((perms != perms[0]).any(axis=1))
    rows = np.union1d(
        spread_rows(len(perms), 1000), rare[spread_rows(len(rare), 30)] if len(rare) else rare
    )
    moves, found = Moves(perms[rows], clear), []
    for key in structure.unclaimed():
        if key in draws.posterior:
            values = np.nan_to_num(draws.variables[key].values[rows], posinf=0, neginf=0)
            if moves.shift(ranks(values, [], 1)) > _STILL_MOVING or moves.stand_out(values):
                found.append(key)
    for term in structure.steering() if len(clear) == structure.k else ():
        if (
            term.kind == "axes"
            and term.period is None
            and term.key in changed
            and changed[term.key][0].size > structure.k ** len(term.axes)
        ):
            evidence = Axis(component_view(changed[term.key], term.axes), draws.chains).modes()
            if evidence is not None and evidence.share > 0.05:
                found.append(term.key)
    return found


def confusable_pairs(theta: Array, occupied: Array | None, perms: Array) -> list[tuple[int, int]]:
    """Pairs of occupied slots that a Gaussian fitted to each would often swap."""
    k = perms.shape[1]
    rows = spread_rows(len(perms), int(np.clip(2**26 // (k * theta[0].size), 50, 500)))
    present = (
        np.ones((len(rows), k), bool) if occupied is None else permute(occupied[rows], perms[rows])
    )
    criterion = Gaussian(permute(theta[rows], perms[rows]), present)
    costs = criterion.costs(criterion.load(slice(None)), criterion.fitted(identity(len(rows), k)))
    extra = costs - np.einsum("skk->sk", costs)[:, :, None]
    both = present[:, :, None] & present[:, None, :]
    chance = np.sum(
        both / (1 + np.exp(np.minimum((extra + extra.swapaxes(1, 2)) / 2, 50))), axis=0
    ) / len(rows)
    return [(int(a), int(b)) for a, b in np.argwhere(np.triu(chance > CONFUSION, 1))]
