"""The rules beside R's label.switching and NumPy, and `relabel` beside ArviZ's R-hat."""

import itertools
import tracemalloc

import arviz
import numpy as np
from scipy.optimize import linear_sum_assignment
from timing import heading, in_r, once, row, seconds, timed

import unswitch as us
from unswitch import rules
from unswitch.draws.stamp import sample_dataset
from unswitch.permutations import permute
from unswitch.permutations.algebra import shuffles

SIZES = {"small": (2000, 100, 3), "medium": (5000, 500, 6), "large": (2000, 2000, 10)}


def gibbs_draws(draws, n, k):
    """Real draws from components four standard deviations apart."""
    y, _ = us.Mixture(
        "normal", weight=np.full(k, 1 / k), mean=4.0 * np.arange(k), variance=1
    ).simulate(n, rng=k)
    tree = us.sample(
        y, k, prior={"alpha": 4, "scale": 1}, draws=draws, chains=1, allocations=True, rng=k
    )
    values = {name: v.to_numpy()[0] for name, v in tree["posterior"].data_vars.items()}
    return y, values.pop("allocation").astype(np.int64), values


def log_terms(y, theta):
    weight, mean, variance = np.moveaxis(theta[..., None, :, :], -1, 0)
    return (
        np.log(weight)
        - 0.5 * np.log(2 * np.pi * variance)
        - 0.5 * (y[:, None] - mean) ** 2 / variance
    )


def probabilities(y, theta):
    terms = np.exp(log_terms(y, theta))
    return terms / terms.sum(axis=2, keepdims=True)


def solve(costs):
    return np.array([linear_sum_assignment(cost)[1] for cost in costs])


def numpy_pivot(theta, reference):
    return solve(-reference @ theta.swapaxes(1, 2))


def numpy_ecr(z, pivot, k):
    cells = (np.arange(len(z))[:, None] * k + pivot) * k + z
    return solve(-np.bincount(cells.ravel(), minlength=len(z) * k * k).reshape(-1, k, k))


def numpy_stephens(p):
    p, perms = np.clip(p, 1e-6, 1 - 1e-6), None
    q = p[0]
    while not np.array_equal(perms, perms := solve(-np.log(q).T @ p)):
        q = (p @ np.eye(p.shape[2])[perms].swapaxes(1, 2)).mean(axis=0)
    return perms


def one_size(name, draws, n, k):
    y, z, values = gibbs_draws(draws, n, k)
    theta = np.stack(list(values.values()), axis=2)
    p = probabilities(y, theta)
    r = in_r("label_switching.R", "label.switching", y=y, z=z + 1, theta=theta, p=p) or {}
    ours = timed(lambda: rules.pivot(theta, theta[0]))[0]
    row(f"Pivot, {name}", ours, "NumPy", timed(lambda: numpy_pivot(theta, theta[0]))[0], 5)
    ours = timed(lambda: rules.ecr(z, z[0]))[0]
    row(f"ECR, {name}", ours, "NumPy", timed(lambda: numpy_ecr(z, z[0], k))[0], 5)
    row(f"ECR, {name}", ours, "R", r.get("ecr"), 200)
    row(
        f"Iterative ECR 1, {name}",
        timed(lambda: rules.ecr_iterative_1(z))[0],
        "R",
        r.get("ecr_iterative_1"),
        200,
    )
    row(
        f"Iterative ECR 2, {name}",
        timed(lambda: rules.ecr_iterative_2(z, p))[0],
        "R",
        r.get("ecr_iterative_2"),
        200,
    )
    ours = timed(lambda: rules.stephens(p))[0]
    row(f"Stephens, {name}", ours, "NumPy", timed(lambda: numpy_stephens(p))[0], 4)
    row(f"Stephens, {name}", ours, "R", r.get("stephens"), 300)
    ours = timed(lambda: rules.stephens(rules.Probabilities.of_family("normal", y, values)))[0]
    row(
        f"Stephens from parameters, {name}",
        ours,
        "NumPy",
        timed(lambda: numpy_stephens(probabilities(y, theta)))[0],
        5,
    )
    row(
        f"Data-based, {name}",
        timed(lambda: rules.data_based(z, y))[0],
        "R",
        r.get("data_based"),
        200,
    )
    ours, found = timed(lambda: rules.probabilistic(theta, z, lambda centre: log_terms(y, centre)))
    if "probabilistic" in r:
        row(
            f"Probabilistic, a sweep, {name}",
            ours / found.sweeps,
            "R",
            r["probabilistic"],
            1000 if name == "medium" else None,
        )
    else:
        print(
            f"| Probabilistic, a sweep, {name} | {seconds(ours / found.sweeps)} | R | enumerates "
            "10! | | runs |"
        )


def labelling_rules():
    heading("Labelling rules")
    for name, size in SIZES.items():
        one_size(name, *size)
    rng = np.random.default_rng(0)
    every = np.array(list(itertools.permutations(range(8))))
    root, reference = rng.normal(size=(24, 48)), rng.normal(size=(8, 3))
    for name, spread in (("apart", 0.1), ("overlapping", 0.5)):
        theta = permute(reference + spread * rng.normal(size=(4000, 8, 3)), shuffles(4000, 8, rng))
        weight = root @ root.T

        def enumerate_one(theta=theta, weight=weight):
            delta = (theta[0][every] - reference).reshape(len(every), -1)
            return np.einsum("pi,pi->p", delta @ weight, delta).argmin()

        ours = (
            timed(
                lambda theta=theta, weight=weight: us.permutations.best_match(
                    theta, reference, weight
                )
            )[0]
            / 4000
        )
        row(
            f"Quadratic match, K=8, {name}, a draw",
            ours,
            "enumeration",
            timed(enumerate_one)[0],
            3000,
        )


def switched(arrays, axes):
    rng = np.random.default_rng(1)
    k = next(v.shape[1 + axes.get(name, 0)] for name, v in arrays.items())
    perms = np.repeat(shuffles(4, k, rng), len(next(iter(arrays.values()))) // 4, axis=0)
    moved = {
        name: permute(v, perms, (axes.get(name, 0),)).reshape(4, -1, *v.shape[1:])
        for name, v in arrays.items()
    }
    return sample_dataset(
        {name: ([f"{name}_dim_{a}" for a in range(v.ndim - 2)], v) for name, v in moved.items()}
    )


def mixture_draws(k=5, draws=4000):
    rng = np.random.default_rng(0)
    mu = 6 * np.arange(k) + rng.normal(size=(draws, k))
    sigma = np.exp(np.arange(k) / 5 + 0.1 * rng.normal(size=(draws, k)))
    return switched(
        {"mu": mu, "sigma": sigma, "w": rng.dirichlet(40 + 20 * np.arange(k), draws)}, {}
    )


def whole_call():
    heading("`relabel(draws)` with its verdict")
    rng = np.random.default_rng(0)

    def dirichlet(counts):
        gammas = rng.standard_gamma(counts, (4000, *counts.shape))
        return gammas / gammas.sum(axis=-1, keepdims=True)

    small = mixture_draws()
    row(
        "4×1000 draws of 15 numbers",
        timed(lambda: us.relabel(small).draws)[0],
        "two `arviz.rhat`",
        2 * timed(lambda: arviz.rhat(small))[0],
        1,
    )
    phi = 0.05 + 2000 * rng.dirichlet(np.full(1000, 0.05), 20)
    theta = 0.2 + 200 * rng.dirichlet(np.full(20, 0.2), 50)
    topics = switched({"phi": dirichlet(phi), "theta": dirichlet(theta)}, {"theta": 1})
    ours, result = timed(lambda: us.relabel(topics))
    assert result.verdict == "resolved"
    row(
        "4×1000 draws of 20 topics, 1,000 words",
        ours,
        "two `arviz.rhat`",
        2 * once(lambda: arviz.rhat(topics))[0],
        5,
    )
    tracemalloc.start()
    assert us.relabel(topics).draws is not topics
    print(
        "\nPeak memory on the topic model, input included: "
        f"{1 + tracemalloc.get_traced_memory()[1] / topics.nbytes:.2f} times the draws (goal: "
        "under 3)."
    )
    tracemalloc.stop()
