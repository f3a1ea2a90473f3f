"""Clocks, peers in R, and the rows of the results table."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
DATA = HERE.parent / "tests/data"


def once(work):
    """(seconds, result)"""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def timed(work, seconds=1.5):
    """The median time after a warm-up, over as many repeats as fit in `seconds`, and a result."""
    work()
    runs = [once(work)]
    while sum(run[0] for run in runs) < seconds and len(runs) < 50:
        runs[-1] = runs[-1][0], None
        runs.append(once(work))
    return float(np.median([run[0] for run in runs])), runs[-1][1]


def command(*words, **options):
    return subprocess.run(
        [sys.executable, *map(str, words)], check=True, capture_output=True, text=True, **options
    )


def in_r(script, package, **arrays):
    """What an R script prints as JSON, given arrays; None if no Rscript has the package.

    RSCRIPTS may list further Rscript programs, separated as in PATH.
    """
    for rscript in filter(
        None, [shutil.which("Rscript"), *os.environ.get("RSCRIPTS", "").split(os.pathsep)]
    ):
        if subprocess.run(
            [rscript, "-e", f"library({package}); library(jsonlite)"], capture_output=True
        ).returncode:
            continue
        with tempfile.TemporaryDirectory() as folder:
            for name, array in arrays.items():
                array = np.atleast_1d(np.asarray(array, float))
                np.concatenate([[array.ndim], array.shape, array.ravel("F")]).tofile(
                    Path(folder, name)
                )
            done = subprocess.run(
                [rscript, HERE / "r/load.R", folder, HERE / "r" / script],
                capture_output=True,
                text=True,
            )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout.splitlines()[-1])
    print(f"(no Rscript has both {package} and jsonlite)", file=sys.stderr)
    return None


def seconds(value):
    return (
        f"{value:.3g} s"
        if value >= 0.1
        else f"{value * 1e3:.3g} ms"
        if value >= 1e-4
        else f"{value * 1e6:.3g} µs"
    )


def heading(title, columns=("Work", "unswitch", "Peer", "Peer's time", "Ratio", "Goal")):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(work, ours, peer, theirs, goal=None):
    """The ratio is the peer's time over ours. `theirs` is None for a peer that did not run."""
    if theirs is None:
        print(f"| {work} | {seconds(ours)} | {peer} | not run | | |")
        return
    ratio = theirs / ours
    verdict = "" if goal is None else f"{goal:,.4g}×" + " **missed**" * bool(ratio < goal)
    print(
        f"| {work} | {seconds(ours)} | {peer} | {seconds(theirs)} | "
        f"{ratio:,.{0 if ratio > 20 else 1 if ratio > 2 else 2}f}× | {verdict} |"
    )


def blobs(n, d, k, gap=2.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + gap * rng.normal(size=(k, d))[rng.integers(k, size=n)]
