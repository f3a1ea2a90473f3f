"""The rules for factors, beside Procrustes by batched NumPy.

python benchmarks/speed_factors.py [loadings.npz ...]

Each file holds further draws, `loadings` (draws, items, factors), in units of 1/4096.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import ortho_group
from timing import heading, row, timed

import unswitch as us


def by_numpy(loadings):
    centre, before = loadings[0], np.inf
    while True:
        left, _, right = np.linalg.svd(loadings.swapaxes(1, 2) @ centre)
        aligned = loadings @ (left @ right)
        centre = aligned.mean(axis=0)
        spread = np.sum((aligned - centre) ** 2) / len(loadings)
        if before - spread < 1e-6 * spread:
            return spread
        before = spread


def beside_numpy(name, loadings):
    theta = loadings.swapaxes(1, 2).copy()
    theirs, spread = timed(lambda: by_numpy(loadings))
    for rule, goal in ((us.rules.procrustes, 2), (us.rules.varimax_signed, None)):
        ours, found = timed(lambda rule=rule: rule(theta))
        work = f"{name}, {rule.__name__}: {found.objective / len(theta):.4f}"
        row(work, ours, f"NumPy's Procrustes: {spread:.4f}", theirs, goal)


def factors(files=()):
    heading("Factors")
    rng = np.random.default_rng(0)
    loadings = np.tile(np.eye(10), (10, 1)) + 0.06 * rng.normal(size=(1000, 100, 10))
    beside_numpy("100 items, 10 factors", loadings @ ortho_group.rvs(10, 1000, random_state=rng))
    for file in files:
        beside_numpy(Path(file).stem, np.load(file)["loadings"] / 4096)


if __name__ == "__main__":
    factors(sys.argv[1:])
