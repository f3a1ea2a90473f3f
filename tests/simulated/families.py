"""The families of models that the discovery of symmetries is developed against."""

import numpy as np
from scipy.special import expit, gammaln, i0, softmax

from simulated.generator import Model
from simulated.groups import PERMUTATION, ROTATION, SIGN, SIGNED, Symmetry
from simulated.sketch import log_bernoulli, log_mixture, log_normal, log_poisson
from simulated.writings import AllButLast, Angle, Entries, Labels, Logits, Share, Sticks


def permuting(*first_axis, **axes):
    return Symmetry(PERMUTATION, dict.fromkeys(first_axis, 0) | axes)


def labels(s, name, k):
    """Labels as PyMC, Stan or JAGS would save them."""
    return Labels(name, k, *s.pick((0, np.int64), (1, np.int32), (1, np.float64)))


def normal_parts(s, k, n=40):
    """Means and standard deviations, data from them, and the data's log densities (n, K)."""
    truth = {"mu": s.real(k, lead=True, centre=s.pick(0, 0, 50)), "sigma": s.positive(k)}
    members = s.members(n, k)
    y = s.observed(truth["mu"][0, members], truth["sigma"][0, members])[:, None]
    return truth, lambda p: log_normal(y, p["mu"][..., None, :], p["sigma"][..., None, :])


def normal_mixture(s):
    truth, densities = normal_parts(s, s.k)
    truth["w"] = s.weights(s.k)
    if s.maybe():
        truth["tau"] = truth["sigma"] ** -2
    symmetry = permuting(*truth)
    truth["overall"] = (truth["w"] * truth["mu"]).sum(axis=1)
    writings = [AllButLast("w")] if s.maybe(0.2) else []
    return Model(truth, lambda p: log_mixture(p["w"], densities(p)), [symmetry], writings)


def mixture_with_allocations(s):
    truth, densities = normal_parts(s, s.k)
    truth["w"] = s.weights(s.k)
    truth["z"] = s.allocate(np.log(truth["w"])[:, None] + densities(truth))
    truth["size"] = truth["z"].sum(axis=1).astype(int)
    truth["predictions/z_new"] = s.labels(s.members(16, s.k), s.k)
    symmetry = permuting("mu", "sigma", "w", "size", z=1, **{"predictions/z_new": 1})
    written = labels(s, "z", s.k)
    return Model(
        truth,
        lambda p: (p["z"] * (np.log(p["w"]) + densities(p))).sum(),
        [symmetry],
        [written, Labels("predictions/z_new", s.k, written.base, written.dtype)],
    )


def a_few_draws_across_a_small_gap(s):
    s.gap, k = 3, s.pick(2, 3)
    truth = {"mu": s.real(k, lead=True), "w": s.weights(k)}
    y = s.observed(truth["mu"][0, s.members(40, k)])[:, None]
    return Model(
        truth,
        lambda p: log_mixture(p["w"], log_normal(y, p["mu"], 1)),
        [permuting("mu", "w")],
        ways=("5% of draws",),
    )


def multivariate_mixture(s):
    k, d, last = min(s.k, 4), s.pick(2, 3, min(s.k, 4)), s.maybe()
    mu = s.real(k, d, lead=True)
    y = s.observed(mu[0, s.members(30, k)])
    truth = {"mu": mu.swapaxes(1, 2) if last else mu, "cov": s.covariances(k, d), "w": s.weights(k)}

    def likelihood(p):
        errors = y[:, None] - (p["mu"].T if last else p["mu"])
        squares = np.einsum("nki,kij,nkj->nk", errors, np.linalg.pinv(p["cov"]), errors)
        return log_mixture(p["w"], -(squares + np.log(np.linalg.det(p["cov"]))) / 2)

    return Model(truth, likelihood, [permuting("cov", "w", mu=int(last))])


def overfitted_mixture(s):
    k, spare = s.pick(2, 3), s.pick(2, 3, 5)
    s.gap = max(s.gap, 8)
    truth, densities = normal_parts(s, k)
    mass = np.hstack([s.weights(k), s.rng.gamma(0.2, 0.01, (s.count, spare)) + 1e-12])
    truth = {
        "mu": np.hstack([truth["mu"], truth["mu"].mean() + 8 * s.noise(spare)]),
        "sigma": np.hstack([truth["sigma"], np.exp(0.7 * s.noise(spare))]),
        "w": mass / mass.sum(axis=1, keepdims=True),
    }
    return Model(truth, lambda p: log_mixture(p["w"], densities(p)), [permuting(*truth)])


def hidden_markov(s):
    k = min(s.k, 5)
    states = s.members(30, k)
    truth = {"rate": s.positive(k, centre=8, lead=True), "trans": s.transitions(k)}
    truth |= {"dwell": 1 / (1 - np.diagonal(truth["trans"], 0, 1, 2)), "state": s.labels(states, k)}
    y = s.rng.poisson(truth["rate"][0, states])[:, None]

    def likelihood(p):
        steps = p["state"][:-1].T @ p["state"][1:]
        return (steps * np.log(p["trans"])).sum() + (p["state"] * log_poisson(y, p["rate"])).sum()

    symmetry = permuting("rate", "dwell", trans=(0, 1), state=1)
    return Model(truth, likelihood, [symmetry], [labels(s, "state", k)])


def two_mixtures(s):
    sizes = {"a": s.k, "b": s.pick(s.k, s.k, 2, 3)}
    truth, data = {}, {}
    for part, k in sizes.items():
        truth |= {f"mu_{part}": s.real(k, lead=True), f"w_{part}": s.weights(k)}
        data[part] = s.observed(truth[f"mu_{part}"][0, s.members(30, k)])[:, None]
    return Model(
        truth,
        lambda p: sum(
            log_mixture(p[f"w_{part}"], log_normal(y, p[f"mu_{part}"], 1))
            for part, y in data.items()
        ),
        [permuting(f"mu_{part}", f"w_{part}") for part in sizes],
    )


def latent_blocks(s):
    k, m = min(s.k, 4), s.pick(2, 3, min(s.k, 4))
    rows, columns = s.members(24, k), s.members(18, m)
    truth = {"alpha": s.real(k, m, lead=True), "pi": s.weights(k), "rho": s.weights(m)}
    truth |= {"z": s.labels(rows, k), "w": s.labels(columns, m)}
    y = s.observed(truth["alpha"][0][np.ix_(rows, columns)])

    def likelihood(p):
        cells = log_normal(y, p["z"] @ p["alpha"] @ p["w"].T, 1).sum()
        return cells + (p["z"] @ np.log(p["pi"])).sum() + (p["w"] @ np.log(p["rho"])).sum()

    symmetries = [permuting("alpha", "pi", z=1), permuting("rho", alpha=1, w=1)]
    return Model(truth, likelihood, symmetries, [labels(s, "z", k), labels(s, "w", m)])


def network_blocks(s):
    k = min(s.k, 5)
    members = s.members(36, k)
    logits = s.around(s.pick(0, 3) * np.eye(k) + s.rng.normal(-1.5, 1, (k, k)), 0.2)
    truth = {"B": expit((logits + logits.swapaxes(1, 2)) / 2), "pi": s.weights(k)}
    truth["z"] = s.labels(members, k)
    edges = s.rng.random((36, 36)) < truth["B"][0][np.ix_(members, members)]

    def likelihood(p):
        pairs = np.triu(log_bernoulli(edges, p["z"] @ p["B"] @ p["z"].T), 1)
        return pairs.sum() + (p["z"] @ np.log(p["pi"])).sum()

    return Model(truth, likelihood, [permuting("pi", B=(0, 1), z=1)], [labels(s, "z", k)])


def sinusoids(s, k):
    truth = {"K": s.positive(k), "f": s.positive(k, lead=True), "phi": s.real(k, centre=3, span=3)}
    truth["rest"] = s.around([1.5, -0.7], 0.1)
    times = s.rng.uniform(0, 10, (40, 1))

    def curve(p):
        return p["rest"][0] + np.sin(p["f"] * times + p["phi"]) @ p["K"]

    y = s.observed(curve({name: values[0] for name, values in truth.items()}), 0.5)
    return (
        truth,
        lambda p: (
            log_normal(y, curve(p), np.exp(p["rest"][1])).sum() - np.log([p["K"], p["f"]]).sum()
        ),
    )


def blocks_of_a_flat_vector(s):
    k = min(s.k, 4)
    places = np.arange(3 * k).reshape(k, 3).T if s.maybe() else np.arange(3 * k).reshape(3, k)
    first = s.pick(0, 2)
    rows = [*(places + first), [0, 1] if first else [3 * k, 3 * k + 1]]
    truth, likelihood = sinusoids(s, k)
    entries = {name: [("theta", j) for j in row] for name, row in zip(truth, rows, strict=True)}
    return Model(truth, likelihood, [permuting("K", "f", "phi")], [Entries(entries)])


def blocks_of_named_scalars(s):
    k = min(s.k, 4)
    endings = s.pick(["_b", "_c", "_d", "_e"], "1234", ["_0", "_1", "_2", "_3"])[:k]
    entries = {name: [name + ending for ending in endings] for name in ("K", "f", "phi")}
    writing = Entries(entries | {"rest": ["offset", "log_s"]})
    return Model(*sinusoids(s, k), [permuting("K", "f", "phi")], [writing])


def fixed_background(s):
    truth, densities = normal_parts(s, s.k)
    weights, place = s.weights(s.k + 1), s.pick(0, s.k)
    truth |= {"signal": weights[:, 1:], "floor": weights[:, :1]}
    others = [("w", j) for j in range(s.k + 1) if j != place]
    return Model(
        truth,
        lambda p: np.log(p["floor"] / 30 + np.exp(densities(p)) @ p["signal"]).sum(),
        [permuting("mu", "sigma", "signal")],
        [Entries({"signal": others, "floor": [("w", place)]})],
    )


def labels_alone(s):
    members = s.members(50, s.k)
    y = s.observed(3.0 * members)

    def likelihood(p):
        sizes, totals = p["z"].sum(axis=0), y @ p["z"]
        return (totals**2 / (sizes + 0.1) / 2 - np.log(sizes + 0.1) / 2 + gammaln(sizes + 1)).sum()

    truth = {"z": s.labels(members, s.k)}
    return Model(truth, likelihood, [permuting(z=1)], [labels(s, "z", s.k)])


def whole_change_points(s):
    k = min(s.k, 4)
    truth = {"at": np.rint(s.real(k, sd=2, centre=200, lead=True, span=200)).astype(int)}
    if s.maybe(0.7):
        truth["jump"] = s.real(k, centre=1)
    times = np.arange(400)[:, None]
    y = s.observed((times > truth["at"][0]).sum(axis=1))
    return Model(
        truth,
        lambda p: log_normal(y, ((times > p["at"]) * p.get("jump", 1)).sum(axis=1), 1).sum(),
        [permuting(*truth)],
    )


def complex_amplitudes(s):
    truth = {"f": s.positive(s.k, lead=True), "a": s.real(s.k) + 1j * s.real(s.k)}
    times = s.rng.uniform(0, 10, (30, 1))
    y = s.observed(np.exp(1j * times * truth["f"][0]) @ truth["a"][0], 0.3)
    return Model(
        truth,
        lambda p: -(np.abs(y - np.exp(1j * times * p["f"]) @ p["a"]) ** 2).sum(),
        [permuting("f", "a")],
    )


def stick_fractions(s):
    k = max(s.k, 3)
    truth, densities = normal_parts(s, k)
    form = s.pick("K - 1", "last is 1", "K")
    truth["v"] = s.weights(k) * (expit(s.around([3.0], 0.4)) if form == "K" else 1)
    if s.maybe():
        truth["w"] = truth["v"] / truth["v"].sum(axis=1, keepdims=True)
    return Model(
        truth,
        lambda p: log_mixture(p["v"] / p["v"].sum(), densities(p)),
        [permuting(*truth)],
        [Sticks("v", last=form != "K - 1")],
    )


def gated_experts(s):
    k, d, axis = min(s.k, 4), s.pick(2, 3), s.pick(0, 1)
    gate = s.real(k, d)
    gate = np.moveaxis(gate - gate.mean(axis=1, keepdims=True), 1, axis + 1)
    truth = {"beta": s.real(k, d, lead=True), "sigma": s.positive(k), "gate": gate}
    x = s.rng.normal(size=(40, d))
    y = s.observed((x * truth["beta"][0, s.members(40, k)]).sum(axis=1))[:, None]

    def likelihood(p):
        weights = softmax(x @ (p["gate"] if axis else p["gate"].T), axis=1)
        return log_mixture(weights, log_normal(y, x @ p["beta"].T, p["sigma"]))

    writing = Logits("gate", axis, s.pick(0, k - 1), zeros=s.maybe(0.3))
    return Model(truth, likelihood, [permuting("beta", "sigma", gate=axis)], [writing])


def unconstrained_values(s):
    truth, densities = normal_parts(s, s.k)
    truth["w"] = s.weights(s.k)
    logs, group = np.log(truth["w"]), s.pick("", "unconstrained_posterior/")
    truth[f"{group}w_simplex__"] = logs - logs.mean(axis=1, keepdims=True)
    truth[f"{group}sigma_log__"] = np.log(truth["sigma"])
    writing = AllButLast(f"{group}w_simplex__", total=0)
    return Model(truth, lambda p: log_mixture(p["w"], densities(p)), [permuting(*truth)], [writing])


def directions(s):
    angles = s.real(s.k, sd=0.1, lead=True, span=4.5)
    start, period = s.pick((-np.pi, 2 * np.pi), (0, 2 * np.pi), (0, 360))
    points = np.exp(1j * (angles - angles[:, 0].mean() + start))  # the first lies at the cut
    truth = {"mu": points, "kappa": s.positive(s.k, centre=8), "w": s.weights(s.k)}
    y = s.observed(np.angle(points[0, s.members(40, s.k)]), 0.3)[:, None]
    return Model(
        truth,
        lambda p: log_mixture(
            p["w"], p["kappa"] * np.cos(y - np.angle(p["mu"])) - np.log(i0(p["kappa"]))
        ),
        [permuting(*truth)],
        [Angle("mu", start, period)],
    )


def a_share_and_a_contrast(s):
    truth, densities = normal_parts(s, 2)
    truth["theta"] = s.weights(2)
    derived = {"ratio": lambda p: p["sigma"][:, 0] / p["sigma"][:, 1]} if s.maybe(0.3) else {}
    return Model(
        truth,
        lambda p: log_mixture(p["theta"], densities(p)),
        [permuting(*truth)],
        [Share("theta")],
        derived,
    )


def item_responses(s):
    truth = {"a": s.loadings(8, 1, sd=0.2)[..., 0], "theta": s.scores(30), "b": s.scores(8, sd=0.2)}
    y = s.observed(np.outer(truth["theta"][0], truth["a"][0]) - truth["b"][0]) > 0
    return Model(
        truth,
        lambda p: log_bernoulli(y, expit(np.outer(p["theta"], p["a"]) - p["b"])).sum(),
        [Symmetry(SIGN, {"a": (), "theta": ()})],
    )


def factors(s, group, penalty):
    k = min(s.k, 4)
    items, axes = 3 * k + s.pick(0, 2), {"L": 1}
    truth = {"L": s.loadings(items, k), "psi": s.positive(items, centre=0.5)}
    truth["communality"] = (truth["L"] ** 2).sum(axis=2)
    scores = s.scores(40, k, sd=0.3)
    y = s.observed(scores[0] @ truth["L"][0].T, 0.5)
    if s.maybe(0.7):
        axes["F"] = s.pick(0, 1)
        truth["F"] = scores if axes["F"] else scores.swapaxes(1, 2)

    def likelihood(p):
        if "F" in p:
            value = log_normal(y, (p["F"] if axes["F"] else p["F"].T) @ p["L"].T, p["psi"]).sum()
        else:
            cov = p["L"] @ p["L"].T + np.diag(np.abs(p["psi"]) * p["psi"])
            value = -(len(y) * np.log(np.linalg.det(cov)) + np.sum(y @ np.linalg.pinv(cov) * y)) / 2
        return value - penalty * np.abs(p["L"]).sum()

    return Model(truth, likelihood, [Symmetry(group, axes)])


def rotating_factors(s):
    return factors(s, ROTATION, penalty=0)


def sparse_factors(s):
    return factors(s, SIGNED, penalty=3)


def hidden_units(s):
    k, d = min(s.k, 5), s.pick(2, 3, 5)
    truth = {"W": s.scores(d, k, sd=0.12), "b": s.scores(k, sd=0.1), "c": s.around(0.8, 0.1)}
    truth |= {"v": s.positive(k) * s.rng.choice([-1, 1], k), "scale": s.positive(k)}
    x = s.rng.normal(size=(40, d))
    y = s.observed(np.tanh(x @ truth["W"][0] + truth["b"][0]) @ truth["v"][0], 0.3)

    def likelihood(p):
        fit = log_normal(y, np.tanh(x @ p["W"] + p["b"]) @ p["v"] + p["c"], 0.3).sum()
        return fit + log_normal(p["W"], 0, p["scale"]).sum()

    symmetry = Symmetry(SIGNED, {"W": 1, "b": 0, "v": 0, "scale": 0}, unsigned=("scale",))
    return Model(truth, likelihood, [symmetry])


SYMMETRIC = [
    normal_mixture,
    mixture_with_allocations,
    a_few_draws_across_a_small_gap,
    multivariate_mixture,
    overfitted_mixture,
    hidden_markov,
    two_mixtures,
    latent_blocks,
    network_blocks,
    blocks_of_a_flat_vector,
    blocks_of_named_scalars,
    fixed_background,
    labels_alone,
    whole_change_points,
    complex_amplitudes,
    stick_fractions,
    gated_experts,
    unconstrained_values,
    directions,
    a_share_and_a_contrast,
    item_responses,
    rotating_factors,
    sparse_factors,
    hidden_units,
]
