"""`partition` beside R's salso, and the default rule at K=200 beside a SciPy loop.

python benchmarks/speed_partitions.py [draws.npz ...]

Each file holds further draws of labels, `z` (draws, n), to time under both losses.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from timing import DATA, blobs, heading, in_r, row, timed

import unswitch as us
from unswitch.clusters.estimate import partition
from unswitch.permutations.algebra import permute, shuffles


def sampled_labels(n, k):
    y = blobs(n, 2, k, gap=4.0)
    draws = us.sample(y, k, "mvnormal", draws=1000, chains=1, allocations=True, rng=0)
    return draws["posterior"]["allocation"].to_numpy()[0]


def beside_salso(name, z, loss, goal):
    ours, found = timed(lambda: partition(z, loss, rng=0).expected_loss)
    peer = in_r("salso.R", "salso", z=z + 1, binder_loss=loss == "binder")
    label, theirs = (f"salso: {peer['loss']:.6f}", peer["seconds"]) if peer else ("salso", None)
    row(f"{name}, {loss}: {found:.6f}", ours, label, theirs, goal)


def partitions(files=()):
    heading("Partitions")
    for loss in ("vi", "binder"):
        beside_salso("Galaxies", np.load(DATA / "partitions/galaxy.npz")["z"], loss, None)
        for file in files:
            beside_salso(Path(file).stem, np.load(file)["z"], loss, 20)
    beside_salso("n=10,000, K=10", sampled_labels(10_000, 10), "vi", 40)


def many_components():
    heading("K=200, well apart")
    rng = np.random.default_rng(0)
    centres = 10 * rng.normal(size=(200, 3))
    theta = permute(centres + 0.05 * rng.normal(size=(2000, 200, 3)), shuffles(2000, 200, rng))
    loop = timed(lambda: [linear_sum_assignment(cdist(centres, x, "sqeuclidean")) for x in theta])
    for name, work in {
        "rules.bayes with margins": lambda: us.rules.bayes(theta, margins=True),
        "relabel": lambda: us.relabel({"mu": theta.reshape(4, 500, 200, 3)}),
    }.items():
        row(name, timed(work)[0], "cdist and linear_sum_assignment", loop[0], 0.5)


if __name__ == "__main__":
    partitions(sys.argv[1:])
    many_components()
