"""The evidence beside dynesty and R's bridgesampling."""

import json

import dynesty
import numpy as np
from scipy.special import gammaincinv, ndtri
from timing import DATA, heading, in_r, once, row, seconds

import unswitch as us

GALAXY = np.loadtxt(DATA / "evidence/galaxy.csv", skiprows=1)
CASE = next(
    c for c in json.loads((DATA / "evidence/cases.json").read_text()) if c["data"] == "galaxy.csv"
)
PRIOR = CASE["prior"]


def nested(y, k, seed):
    def transform(u):
        gaps = -np.log(u[:k])
        variance = PRIOR["scale"] / gammaincinv(PRIOR["shape"], u[2 * k :])
        return np.concatenate(
            [
                gaps / gaps.sum(),
                PRIOR["mean"] + np.sqrt(variance / PRIOR["kappa"]) * ndtri(u[k : 2 * k]),
                variance,
            ]
        )

    def log_likelihood(theta):
        weight, mean, variance = theta.reshape(3, k, 1)
        return np.log(
            np.sum(
                weight / np.sqrt(2 * np.pi * variance) * np.exp(-0.5 * (y - mean) ** 2 / variance),
                axis=0,
            )
            + 1e-300
        ).sum()

    sampler = dynesty.NestedSampler(
        log_likelihood,
        transform,
        3 * k,
        nlive=500,
        sample="rwalk",
        rstate=np.random.default_rng(seed),
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1]


def bridged(k, seed):
    """On 10,000 Gibbs draws that keep their labels, as such draws usually do."""
    tree = us.sample(GALAXY, k, prior=PRIOR, draws=10_000, chains=1, rng=seed)
    weight, mean, variance = (
        v.to_numpy()[0] for v in us.relabel(tree).draws["posterior"].data_vars.values()
    )
    r = in_r(
        "bridge.R",
        "bridgesampling",
        y=GALAXY,
        draws=np.hstack([np.log(weight[:, :-1] / weight[:, -1:]), mean, np.log(variance)]),
    )
    return (r["seconds"], r["value"]) if r else (np.nan, np.nan)


def evidence():
    heading("Evidence on the galaxy data", ("K", "Estimator", "Runs", "RMS error", "Time"))
    us.evidence(GALAXY, 5, rng=0)
    for k in (3, 6):
        peers = {
            "unswitch": [
                once(lambda k=k, s=s: us.evidence(GALAXY, k, prior=PRIOR, rng=s).log_evidence)
                for s in range(20)
            ],
            "dynesty": [once(lambda k=k, s=s: nested(GALAXY, k, s)) for s in range(4)],
            "bridgesampling": [bridged(k, s) for s in range(4)],
        }
        for name, runs in peers.items():
            times, values = np.transpose(runs)
            print(
                f"| {k} | {name} | {len(runs)} | "
                f"{np.sqrt(np.mean((values - CASE['k'][str(k)]['log_evidence']) ** 2)):.3f} | "
                f"{seconds(times.mean())} |"
            )
    took, table = once(lambda: us.choose_k(GALAXY, range(1, 21), prior=PRIOR, rng=0))
    print(
        f"\nThe table for K=1 to 20, with its sensitivity, takes {seconds(took)} (goal: 30 s), "
        f"and is {'' if table.reliable else 'not '}reliable."
    )

    heading("Evidence for n=10,000 from four groups")
    y, _ = us.Mixture(
        "normal", weight=[0.2, 0.3, 0.3, 0.2], mean=[11, 17, 22, 29], variance=[1, 2, 1.5, 2]
    ).simulate(10_000, rng=11)
    took, table = once(
        lambda: us.choose_k(y, range(1, 9), prior=PRIOR, precision=0.15, sensitivity=False, rng=0)
    )
    assert table.reliable and table.summary()["se"].max() <= 0.15
    row(
        "A reliable table for K=1 to 8, errors under 0.15",
        took,
        "dynesty at K=3",
        once(lambda: nested(y, 3, 0))[0],
        1,
    )
