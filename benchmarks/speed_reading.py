"""Wide CmdStan files: time against pandas, and memory against the size of the draws."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import command, heading, row, timed

import unswitch as us
from unswitch.draws.reading import open_draws

PEAK = """
import sys, polars
from unswitch.draws.reading import open_draws
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
before = peak()
tree = open_draws(sys.argv[1:]).tree
print((peak() - before) * 1024 / tree.nbytes)
"""


def write_run(folder, observations=1664, k=3, chains=4, draws=1000):
    """A switched mixture with each observation's probabilities, in about 5,000 columns."""
    rng = np.random.default_rng(0)
    names = ["lp__", *(f"{name}.{j + 1}" for name in ("mu", "sigma") for j in range(k))]
    names += [f"resp.{i + 1}.{j + 1}" for j in range(k) for i in range(observations)]
    y = rng.normal(4.0 * rng.integers(k, size=observations))
    paths = [Path(folder, f"chain_{chain + 1}.csv") for chain in range(chains)]
    for path in paths:
        mu = rng.normal(4.0 * rng.permutation(k), 0.1, (draws, k))
        sigma = rng.lognormal(0, 0.05, (draws, k))
        resp = np.exp(-(((y - mu[..., None]) / sigma[..., None]) ** 2) / 2)
        resp /= resp.sum(axis=1, keepdims=True)
        table = np.column_stack([rng.normal(size=draws), mu, sigma, resp.reshape(draws, -1)])
        header = f"# stan_version_major = 2\n# num_samples = {draws}\n{','.join(names)}"
        np.savetxt(path, table, "%.6g", ",", header=header, comments="")
    return paths


def reading():
    heading("CmdStan files with 5,000 columns")
    with tempfile.TemporaryDirectory() as folder:
        paths = write_run(folder)
        peer = timed(lambda: [pd.read_csv(path, comment="#") for path in paths], 5)[0]
        row("Reading", timed(lambda: open_draws(paths), 5)[0], "`pandas.read_csv`", peer)
        row("`relabel`", timed(lambda: us.relabel(paths), 5)[0], "`pandas.read_csv`", peer, 1)
        if Path("/proc/self/status").exists():
            copies = float(command("-c", PEAK, *paths).stdout)
            print(f"\nReading takes at most {copies:.2f} times the memory of the draws.")


if __name__ == "__main__":
    reading()
