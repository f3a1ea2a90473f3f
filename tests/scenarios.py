"""Simulated draws whose right treatment is known. Each function takes a generator.

A switching scenario returns (draws, unswitched draws); the others return the draws alone.
"""

import numpy as np
from scipy.signal import lfilter
from simulated.groups import PERMUTATION, Symmetry
from simulated.oracle import ASKED, RIGHT, Case, Judgement, flattened, judge
from simulated.writings import Angle, Entries, Labels, Logits, Share, Sticks, read

import unswitch as us
from unswitch.permutations import permute, relabel_values
from unswitch.permutations.algebra import identity, shuffles

C, N = 4, 500


def noise(rng, *shape, rho=0.4):
    """Autocorrelated standard normals (chain, draw, *shape)."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(C, N + 200, *shape)), axis=1)[
        :, 200:
    ]


def by_chain(rng, k):
    while len(np.unique(perms := shuffles(C, k, rng), axis=0)) < 2:
        pass
    return np.repeat(perms, N, axis=0)


def free(rng, k):
    return shuffles(C * N, k, rng)


def switched(draws, perms, axes=None, labels=None):
    """Each variable is permuted on axis 0, unless `axes` or `labels` say otherwise."""
    out = {}
    for name, values in draws.items():
        flat = values.reshape(len(perms), *values.shape[2:])
        if name in (labels or {}):
            flat = relabel_values(flat, perms, labels[name])
        elif own := (axes or {}).get(name, (0,)):
            flat = permute(flat, perms, own)
        out[name] = flat.reshape(values.shape)
    return out, draws


def mixture(rng, k=3, gap=8.0):
    return {
        "mu": gap * rng.permutation(k) + noise(rng, k),
        "sigma": np.exp(rng.permutation(np.linspace(0, 0.1 * k, k)) + 0.1 * noise(rng, k)),
        "w": rng.dirichlet(rng.permutation(np.linspace(40, 40 + 15 * k, k)), (C, N)),
    }


def posterior(rng, mean, variance, weight, n, k=None):
    """Real posterior draws, with the sampler's permutations undone."""
    y, _ = us.Mixture("normal", weight=weight, mean=mean, variance=variance).simulate(n, rng=rng)
    tree = us.sample(y, k or len(mean), prior={"alpha": 4, "scale": 1}, draws=N, thin=10, rng=rng)
    return {name: v.to_numpy() for name, v in us.relabel(tree).draws["posterior"].data_vars.items()}


def chains_differ(rng):
    k = rng.integers(2, 9)
    return switched(mixture(rng, k), by_chain(rng, k))


def every_draw_differs(rng):
    k = rng.integers(2, 9)
    return switched(mixture(rng, k), free(rng, k))


def one_short_excursion(rng):
    perms = identity(C * N, 3)
    perms[701:709] = [1, 2, 0]
    return switched(
        mixture(rng, gap=12) | {"sigma": np.exp(np.arange(3) + 0.1 * noise(rng, 3))}, perms
    )


def one_mean_two_variances(rng):
    draws = {"mu": [0.3, 2.7] * noise(rng, 2), "sigma": [1, 6] * np.exp(0.1 * noise(rng, 2))}
    return switched(draws, by_chain(rng, 2))


def apart_only_jointly(rng):
    return switched({"beta": rng.normal(size=(3, 60)) + noise(rng, 3, 60)}, by_chain(rng, 3))


def a_shared_shift(rng):
    return switched(
        {"mu": 20 * noise(rng, 1) + 3 * np.arange(3) + 0.2 * noise(rng, 3)}, free(rng, 3)
    )


def a_feature_axis_of_length_k(rng):
    draws = mixture(rng) | {
        "mu": 6 * rng.normal(size=(3, 3)) + 0.2 * noise(rng, 3, 3),
        "slope": np.arange(3) + noise(rng, 3),
    }
    root = rng.normal(size=(3, 3, 3)) + 0.05 * noise(rng, 3, 3, 3)
    draws |= {"cov": root @ root.swapaxes(-1, -2), "chol": np.tril(root)}
    return switched(draws, by_chain(rng, 3), {"slope": ()})


def a_sticky_symmetric_transition_matrix(rng):
    trans = np.stack([rng.dirichlet(10 + 150 * row, (C, N)) for row in np.eye(3)], axis=2)
    states = (rng.integers(3, size=40) + (rng.random((C, N, 40)) < 0.1)) % 3 + 1
    draws = {
        "mu": 9 * np.arange(3) + noise(rng, 3),
        "trans": trans,
        "state": states,
        "count": rng.poisson(0.2, (C, N, 5)) % 3,
    }
    return switched(draws, by_chain(rng, 3), {"trans": (0, 1), "count": ()}, {"state": 1})


def equal_weights(rng):
    return switched(
        {"mu": 9 * np.arange(3) + noise(rng, 3), "w": rng.dirichlet([80] * 3, (C, N))},
        by_chain(rng, 3),
    )


def equal_weights_and_variances_in_real_data(rng):
    return switched(posterior(rng, [-6, 0, 6], [1, 1, 1], [1 / 3] * 3, 300), by_chain(rng, 3))


def numbered_scalars(rng):
    pair = switched(mixture(rng), by_chain(rng, 3))
    return [
        {f"b_{name}{j + 1}_x": v[..., j] for name, v in d.items() for j in range(3)} for d in pair
    ]


def a_scalar_mixing_proportion(rng):
    pair = switched(mixture(rng, 2), by_chain(rng, 2))
    slope = 0.5 + 0.1 * noise(rng)
    return [{"mu": d["mu"], "theta": d["w"][..., 0], "slope": 3 + slope} for d in pair]


def logits_against_a_reference(rng):
    pair, last = switched(mixture(rng, 4), free(rng, 4)), rng.random() < 0.5
    logs = [np.log(d.pop("w")) for d in pair]
    return [
        d | {"eta_last" if last else "eta_first": (w - w[..., [-last]])[..., 1 - last : 4 - last]}
        for d, w in zip(pair, logs, strict=True)
    ]


def stick_breaking(rng):
    pair = switched(mixture(rng, 4), free(rng, 4))
    weights = [d.pop("w") for d in pair]
    return [
        d | {"v": (w / (1 - w.cumsum(-1) + w))[..., :3]} for d, w in zip(pair, weights, strict=True)
    ]


def forty_components(rng):
    return switched(mixture(rng, 40, gap=14), by_chain(rng, 40))


SEPARATE = [
    chains_differ,
    every_draw_differs,
    one_short_excursion,
    one_mean_two_variances,
    apart_only_jointly,
    a_shared_shift,
    a_feature_axis_of_length_k,
    a_sticky_symmetric_transition_matrix,
    equal_weights,
    equal_weights_and_variances_in_real_data,
    numbered_scalars,
    a_scalar_mixing_proportion,
    logits_against_a_reference,
    stick_breaking,
    forty_components,
]


def overlap_by_chain(rng):
    return switched(mixture(rng, gap=2.5), by_chain(rng, 3))


def overlap_freely(rng):
    return switched(posterior(rng, [0, 1.5, 3], [1, 1, 1], [0.3, 0.3, 0.4], 100), free(rng, 3))


def two_of_three_overlap_freely(rng):
    draws = mixture(rng) | {"mu": np.array([0, 3, 30]) + noise(rng, 3)}
    return switched(draws, np.column_stack([free(rng, 2), np.full(C * N, 2)]))


def two_components_on_one_cluster(rng):
    return switched(posterior(rng, [0], [1], [1], 200, k=2), free(rng, 2))


OVERLAPPING = [
    overlap_by_chain,
    overlap_freely,
    two_of_three_overlap_freely,
    two_components_on_one_cluster,
]


def a_well_behaved_mixture(rng):
    return mixture(rng, rng.integers(2, 7))


def a_well_behaved_symmetric_mixture(rng):
    k = rng.integers(2, 5)
    return {
        "mu": 9 * np.arange(k) + noise(rng, k),
        "sigma": np.exp(0.1 * noise(rng, k)),
        "w": rng.dirichlet([80] * k, (C, N)),
    }


def a_real_well_behaved_mixture(rng):
    return posterior(rng, [0, 5], [1, 1], [0.4, 0.6], 100)


def independent_normals(rng):
    return {"x": noise(rng, rng.choice([2, 3, 5, 30]), rho=0), "m": noise(rng, 4, 6)}


def heavy_tails(rng):
    return {
        "x": rng.standard_cauchy((C, N, 4)),
        "s": np.exp(3 * noise(rng, 3)),
        "p": rng.beta(0.1, 0.1, (C, N, 3)),
    }


def group_effects(rng):
    mu, tau = 4 + 3 * noise(rng), np.abs(4 * noise(rng))
    share = (tau**2 / (tau**2 + 100))[..., None]
    theta = (
        share * rng.normal(8, 10, 8)
        + (1 - share) * mu[..., None]
        + 10 * np.sqrt(share) * noise(rng, 8)
    )
    return {"mu": mu, "tau": tau, "theta": theta}


def effects_that_sum_to_zero(rng):
    k = rng.integers(3, 12)
    effects = rng.permutation(np.linspace(0, 0.5 * k, k)) + noise(rng, k)
    return {"effect": effects - effects.mean(axis=2, keepdims=True)}


def correlated_coefficients(rng):
    root = rng.normal(size=(20, 20))
    return {"beta": rng.normal(size=20) + noise(rng, 20) @ root / 4}


def close_shares_and_their_ranks(rng):
    shares = rng.dirichlet([30, 40], (C, N))
    return {"share": shares, "rank": shares.argsort(axis=2) + 1}


STILL = [
    a_well_behaved_mixture,
    a_well_behaved_symmetric_mixture,
    a_real_well_behaved_mixture,
    independent_normals,
    heavy_tails,
    group_effects,
    effects_that_sum_to_zero,
    correlated_coefficients,
    close_shares_and_their_ranks,
]


def chains_that_drift(rng):
    return {"x": np.cumsum(noise(rng, rng.choice([2, 5, 50])), axis=1)}


def chains_stuck_at_random(rng):
    k = rng.choice([3, 8, 50])
    return {"x": rng.choice([2, 10]) * rng.normal(size=(C, 1, k)) + noise(rng, k)}


def one_chain_elsewhere(rng):
    draws = group_effects(rng)
    draws["theta"][2] += 15
    return draws


BROKEN = [chains_that_drift, chains_stuck_at_random, one_chain_elsewhere]


def judged(case, draws, **options):
    """The oracle's judgement of `relabel` on these draws."""
    try:
        result = us.relabel(draws, **options)
    except us.AmbiguousError as question:
        return Judgement(ASKED, (str(question),))
    return judge(case, result.draws, str(result.verdict))


def outcome(scenario, seed):
    """ "right", or the oracle's other outcome with what went wrong."""
    made = scenario(np.random.default_rng(seed))
    if isinstance(made, dict):
        verdict = "unresolved" if scenario in BROKEN else "unswitched"
        draws, case = made, Case(flattened(made), flattened(made), verdicts=(verdict,))
    else:
        draws, case = made[0], as_case(*made)
    result, faults = judged(case, draws)
    return "; ".join([result, *faults])


def recovered(found, truth):
    """Whether `found` is `truth` under one permutation, in all variables at once."""
    return judge(as_case(truth, truth), found, "resolved").outcome == RIGHT


def as_case(draws, truth):
    """A switching scenario for the oracle. Its variables' names say how they are written."""
    saved, truth = flattened(draws), flattened(truth)
    k = next((v.shape[1] for v in truth.values() if v.ndim > 1), 3)
    scalars = {n: [f"b_{n}{j + 1}_x" for j in range(k)] for n in ("mu", "sigma", "w")}
    forms = {
        "state": Labels("state", k, base=1),
        "theta": Share("theta"),
        "eta_first": Logits("eta_first", reference=0),
        "eta_last": Logits("eta_last", reference=k - 1),
        "v": Sticks("v", last=False),
        "angle": Angle("angle", 0, 360),
        "b_mu1_x": Entries(scalars),
    }
    writings = tuple(form for name, form in forms.items() if name in truth)
    truth = read(writings, truth)
    axes = {"trans": (0, 1), "state": 1}
    axes = {name: axes.get(name, 0) for name in truth if name not in ("slope", "count")}
    return Case(saved, truth, (Symmetry(PERMUTATION, axes),), writings, ("resolved",))


def weights_of(name, values):
    """The weights that K - 1 stick fractions stand for."""
    return Sticks(name, last=False).decode(values)
