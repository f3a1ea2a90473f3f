"""Three overlapping pulses in a noisy signal, sampled with AMOR.

Two of the pulses arrive almost together, so sorting by time would mix them up.

python examples/pulses.py [FIGURE.png]
"""

import sys

import numba
import numpy as np

import unswitch as us

TIMES = np.linspace(0, 20, 400)
TRUTH = np.array([[6.0, 4.0, 0.4], [6.2, 2.5, 2.0], [12.0, 3.0, 0.8]])  # time, height, width


@numba.njit
def pulses(theta):
    signal = np.zeros(len(TIMES))
    for time, height, width in theta:
        signal += height * np.exp(-0.5 * ((TIMES - time) / width) ** 2)
    return signal


SIGNAL = pulses(TRUTH) + 0.6 * np.random.default_rng(0).normal(size=len(TIMES))


@numba.njit
def log_density(theta, shared):
    """Uniform times, exponential heights and widths, and Jeffreys's prior on the noise."""
    noise = shared[0]
    fit = -0.5 * np.sum((SIGNAL - pulses(theta)) ** 2) / noise**2 - (len(TIMES) + 1) * np.log(noise)
    return fit - np.sum(theta[:, 1] / 5 + theta[:, 2] / 2)


draws = us.amor(
    log_density,
    initial=[[6, 3, 0.5], [7, 2, 1.5], [12, 2, 1]],
    bounds=[(0, 20), (0, None), (0, None)],
    shared=[1.0],
    shared_bounds=[(0, None)],
    draws=2000,
    thin=10,
    rng=0,
)
draws["posterior"].coords["parameter"] = ["time", "height", "width"]
result = us.relabel(draws)
print(result)
result.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "pulses.png", dpi=150)
