"""How often each rule recovers known labels.

The draws come from Gibbs chains that start at the truth and keep their labels: only data sets on
which the chain's allocations never trade places are used. Each draw is then shuffled.
"""

import numpy as np

import unswitch as us
from unswitch.mixtures.posterior import Posterior
from unswitch.mixtures.record import to_tree
from unswitch.permutations import permute, relabel_values
from unswitch.permutations.algebra import invert, shuffles
from unswitch.relabelling.methods import METHODS
from unswitch.samplers.gibbs import run_chains

EYE = np.eye(2)
CASES = {
    "Apart": (us.Mixture("normal", weight=[0.2, 0.3, 0.5], mean=[0, 6, 12], variance=1), 150),
    "Close means": (
        us.Mixture("normal", weight=[0.25, 0.35, 0.4], mean=[0, 2.8, 5.6], variance=1),
        200,
    ),
    "One mean": (us.Mixture("normal", weight=[0.5, 0.5], mean=[0, 0], variance=[1, 16]), 150),
    "A cross": (
        us.Mixture(
            "mvnormal",
            weight=[0.5, 0.5],
            mean=0 * EYE,
            covariance=[[[4, 3.4], [3.4, 4]], [[4, -3.4], [-3.4, 4]]],
        ),
        100,
    ),
    "Classes": (
        us.Mixture(
            "bernoulli",
            weight=[0.3, 0.3, 0.4],
            probability=0.2
            + 0.6 * np.array([[1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 1, 1]]),
        ),
        200,
    ),
}
DRAWS, SETS = 1000, 10


def known_draws(truth, n, rng):
    while True:
        y, z = truth.simulate(n, rng=rng)
        model = Posterior.of_input(
            y, truth.family, {"alpha": 4} | ({"scale": 2} if truth.family.name == "normal" else {})
        )
        kept = run_chains(
            model, model.inward(truth.rows)[None], rng, draws=DRAWS, warmup=50, allocations=True
        )
        stretches = kept.z[0].reshape(20, -1)
        if (
            us.rules.ecr(stretches, np.tile(z, DRAWS // 20), k=truth.k).permutations
            == np.arange(truth.k)
        ).all():
            break
    mixed = shuffles(DRAWS, truth.k, rng)
    tree = to_tree(
        model,
        permute(kept.theta[0], mixed)[None],
        kept.state,
        {"lp": model.log_posterior(kept.theta[0], kept.state[0])[None]},
        relabel_values(kept.z[0], mixed)[None],
    )
    return tree, invert(mixed)


shares = {method: [] for method in METHODS}
for truth, n in CASES.values():
    rng, right = np.random.default_rng(n), dict.fromkeys(METHODS, 0.0)
    for _ in range(SETS):
        tree, undo = known_draws(truth, n, rng)
        for method, result in us.compare_rules(tree).results.items():
            found = result.permutations[0]
            right[method] += (
                np.mean((found[:, us.permutations.common_order(found, undo)] == undo).all(axis=1))
                / SETS
            )
    for method in METHODS:
        shares[method].append(f"{100 * right[method]:.1f}")
print(f"| Method | {' | '.join(CASES)} |\n|{'---|' * (1 + len(CASES))}")
for method, cells in shares.items():
    print(f"| `{method}` | {' | '.join(cells)} |")
