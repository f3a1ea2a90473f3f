"""`consensus` on real admixture runs beside pong and Clumppling, and on a thousand large runs.

ADMIXTURE_RUNS names a folder with 1kg.npz, capeverde.npz, chicken.npz and scores.csv. PONG and
CLUMPPLING_PYTHON name pong's program and the Python that has Clumppling, if they are installed.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import heading, once, row, seconds, timed

import unswitch as us


def _write(runs, folder):
    """The runs as .Q files in folder/runs, and pong's map of them."""
    (folder / "runs").mkdir()
    for at, run in enumerate(runs):
        np.savetxt(folder / f"runs/run{at}.{run.shape[1]}.Q", run, "%.6f")
    lines = [
        f"run{at}\t{run.shape[1]}\truns/run{at}.{run.shape[1]}.Q\n" for at, run in enumerate(runs)
    ]
    (folder / "map").write_text("".join(lines))


def _peer(variable, folder, *words):
    if variable not in os.environ:
        print(f"({variable} is not set)", file=sys.stderr)
        return None
    call = [os.environ[variable], *words]
    return once(lambda: subprocess.run(call, cwd=folder, check=True, capture_output=True))[0]


def _mean_distance(c, k):
    """Over all pairs of aligned runs."""
    aligned = np.array([c.aligned(at) for at in c.levels[k].runs])
    return aligned.var(axis=0, ddof=1).sum() / aligned.shape[1]


def real_runs():
    if "ADMIXTURE_RUNS" not in os.environ:
        print("\nReal runs were not timed: ADMIXTURE_RUNS is not set.")
        return
    home = Path(os.environ["ADMIXTURE_RUNS"])
    scores = pd.read_csv(home / "scores.csv").set_index(["data", "K", "method"])["all_pairs"]
    peers = ("crimp", "pong", "clumppling")
    heading("Mean distance of aligned runs", ("Data", "K", "Modes", "unswitch", *peers))
    for name in ("1kg", "capeverde", "chicken"):
        saved = np.load(home / f"{name}.npz")
        runs = [
            q / q.sum(axis=1, keepdims=True) for key in saved if key[0] == "Q" for q in saved[key]
        ]
        c = us.consensus(runs)
        for k, level in c.levels.items():
            figures = [_mean_distance(c, k), *(scores[name, k, peer] for peer in peers)]
            cells = " | ".join(f"{figure:.4g}" for figure in figures)
            print(f"| {name} | {k} | {len(level.modes)} | {cells} |")

    heading("Repeated runs")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write(runs, folder)
        ours = timed(lambda: us.consensus(folder / "runs"))[0]
        work = "chicken, from 100 files"
        pong = _peer("PONG", folder, "-m", "map", "-o", "pong", "-g", "-v", "--disable_server")
        row(work, ours, "pong", pong, 100)
        options = [
            "-i",
            "runs",
            "-o",
            "clumppling",
            "-f",
            "admixture",
            "--extension",
            ".Q",
            "--vis",
            "False",
        ]
        row(
            work,
            ours,
            "Clumppling",
            _peer("CLUMPPLING_PYTHON", folder, "-m", "clumppling", *options),
        )


def many_runs():
    """Each K has two modes, which merge twenty populations in different ways."""
    rng, n = np.random.default_rng(0), 10_000
    ancestry = rng.gamma(0.1 + 8 * np.eye(20)[np.arange(n) * 20 // n])
    runs = []
    for at in range(1000):
        k, minor = 2 + at % 19, at % 4 == 0
        cluster_of = np.minimum(np.arange(20)[:: -1 if minor else 1], k - 1)
        run = ancestry @ np.eye(k)[cluster_of][:, rng.permutation(k)] + 0.1 * rng.random((n, k))
        runs.append(run / run.sum(axis=1, keepdims=True))
    us.consensus(runs[:3])
    took, c = once(lambda: us.consensus(runs))
    assert [len(level.modes) for level in c.levels.values()] == [2] * 18 + [1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    heading("Many runs", ("Work", "Time", "The runs themselves", "Peak memory"))
    size = sum(run.nbytes for run in runs) / 1e9
    print(f"| 1,000 runs, n=10,000, K=2 to 20 | {seconds(took)} | {size:.2f} GB | {peak:.2f} GB |")


if __name__ == "__main__":
    real_runs()
    many_runs()
