"""How often `consensus` finds planted modes, and how often it splits one mode with noise.

python benchmarks/consensus_accuracy.py
"""

import functools
import sys
from pathlib import Path

import numpy as np
from timing import heading

import unswitch as us

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import simulated_runs as simulated

REPEATS = 40
NOISES = {
    **{
        f"admixture, precision {precision}": functools.partial(
            simulated.noisy_shares, precision=precision
        )
        for precision in (1000, 30, 10)
    },
    **{
        f"labels, {wrong:.0%} redrawn": functools.partial(simulated.noisy_labels, wrong=wrong)
        for wrong in (0.01, 0.05, 0.15)
    },
    **{
        f"topics, {words} words each": functools.partial(simulated.noisy_topics, words=words)
        for words in (5000, 300)
    },
}


def columns(name, rng, k):
    if name.startswith("topics"):
        return rng.dirichlet(np.full(300, 0.1), k).T
    return simulated.ancestry(rng, n=int(rng.choice([120, 600])), k=k)[0]


heading("Modes", ("Runs", "All planted modes found", "One mode stays one"))
for name, noisy in NOISES.items():
    found = whole = 0
    for seed in range(REPEATS):
        rng = np.random.default_rng(seed)
        runs, modes = simulated.planted(columns(name, rng, 6), noisy, rng)
        found += us.consensus(runs).modes.tolist() == modes
        k, count = rng.integers(2, 9), rng.choice([2, 3, 5, 10, 40])
        plan = {k: [([[j] for j in range(k)], count)]}
        whole += not us.consensus(
            simulated.planted(columns(name, rng, k), noisy, rng, plan)[0]
        ).modes.any()
    print(f"| {name} | {found} of {REPEATS} | {whole} of {REPEATS} |")
