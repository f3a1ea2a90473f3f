"""Peak memory of `unswitch relabel -o` on large netCDF files. Needs Linux, and twice their room.

python benchmarks/memory.py [--sizes GB ...] [--kinds KIND ...] [--width N] [--folder FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5netcdf
import numpy as np

CHAINS, K, BLOCK = 4, 4, 50
GOAL = 800  # MB


def _shares(rng, centres, count):
    values = centres * np.exp(0.2 * rng.standard_normal((count, *centres.shape), np.float32))
    return values / values.sum(axis=-1, keepdims=True)


def large_variable(kind, width):
    """The group, name and further dimensions, and a function of (rng, permutations)."""
    fixed = np.random.default_rng(1)
    classes = fixed.dirichlet(np.ones(K), width // K)
    topics, members = fixed.dirichlet(np.ones(width // K), K), fixed.integers(K, size=width)

    def log_lik(rng, perms):
        return rng.standard_normal((len(perms), width), np.float32) - 9.0

    def responsibilities(rng, perms):
        return np.take_along_axis(_shares(rng, classes, len(perms)), perms[:, None], 2)

    def labels(rng, perms):
        z = (members + (rng.random((len(perms), width), np.float32) < 0.1)) % K
        return np.take_along_axis(perms.argsort(axis=1), z, 1)

    def words(rng, perms):
        return np.take_along_axis(_shares(rng, topics, len(perms)), perms[..., None], 1)

    return {
        "log_likelihood": ("log_likelihood", "y", {"obs": width}, log_lik),
        "log_lik": ("posterior", "log_lik", {"obs": width}, log_lik),
        "responsibilities": ("posterior", "r", {"obs": width // K, "k": K}, responsibilities),
        "labels": ("posterior", "z", {"obs": width}, labels),
        "topics": ("posterior", "phi", {"k": K, "word": width // K}, words),
    }[kind]


def write(path, kind, gigabytes, width):
    """A run whose labels switch in every draw. Returns its permutations."""
    rng = np.random.default_rng(0)
    draws = max(round(gigabytes * 1e9 / (8 * width * CHAINS * BLOCK)), 1) * BLOCK
    perms = rng.random((CHAINS, draws, K)).argsort(axis=2)
    group, name, dims, values = large_variable(kind, width)
    with h5netcdf.File(path, "w") as file:
        for own in {"posterior", group}:
            file.create_group(own).dimensions = {"chain": CHAINS, "draw": draws, "k": K, **dims}
        if kind != "topics":
            mu = 10.0 * perms + rng.standard_normal(perms.shape)
            file["posterior"].create_variable("mu", ("chain", "draw", "k"), data=mu)
        dtype = np.int64 if kind == "labels" else np.float64
        large = file[group].create_variable(name, ("chain", "draw", *dims), dtype)
        for chain, start in np.ndindex(CHAINS, draws // BLOCK):
            span = slice(start * BLOCK, (start + 1) * BLOCK)
            large[chain, span] = values(rng, perms[chain, span])
    return perms


def measure(folder, kind, gigabytes, width):
    source, output = Path(folder, "in.nc"), Path(folder, "out.nc")
    perms = write(source, kind, gigabytes, width)
    began = time.perf_counter()
    words = [sys.executable, "-m", "unswitch", "relabel", source, "-o", output]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6
    with h5netcdf.File(output) as file:
        slots = np.take_along_axis(perms, file["relabelling/permutation"][:], 2)
    right = (slots == slots[0, 0]).all() and printed.startswith("resolved")
    print(
        f"{kind:17} {source.stat().st_size / 1e9:4.1f} GB  peak {peak:4.0f} MB "
        f"({'met' if peak < GOAL else 'MISSED'})  {usage.ru_utime + usage.ru_stime:3.0f} CPU s  "
        f"{seconds:3.0f} s  {'right' if right else 'WRONG'}",
        flush=True,
    )


if __name__ == "__main__":
    kinds = ["log_likelihood", "log_lik", "responsibilities", "labels", "topics"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=float, nargs="+", default=[1.4, 2.8])
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--width", type=int, default=44_000, help="numbers in a draw")
    parser.add_argument("--folder")
    options = parser.parse_args()
    for kind in options.kinds:
        for size in options.sizes:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                measure(folder, kind, size, options.width)
