"""`evidence_from_draws` on two sinusoids in unit noise, against a grid over their frequencies.

python benchmarks/evidence_sinusoids.py [RUNS]

Amplitudes are Rayleigh and phases uniform, so the sine and cosine coefficients are normal and can
be integrated exactly. The draws are from short Metropolis chains, which miss most minor modes.
"""

import math
import sys

import numba
import numpy as np
from scipy.special import logsumexp

import unswitch as us

LOWEST, HIGHEST, GRID = 0.05, 1.0, 900
FREQUENCIES, PHASES = np.array([0.31, 0.58]), np.array([0.3, 4.0])


def simulated(amplitudes, rng):
    times = np.sort(rng.uniform(0, 20, 60))
    signal = np.sin(2 * np.pi * FREQUENCIES * times[:, None] + PHASES) @ amplitudes
    return times, rng.normal(signal)


def on_a_grid(times, y):
    angles = 2 * np.pi * (LOWEST + (HIGHEST - LOWEST) * (np.arange(GRID) + 0.5) / GRID)
    waves = np.stack([wave(angles[:, None] * times) for wave in (np.sin, np.cos)], axis=1)
    logs = []
    for first in waves:
        design = np.concatenate([np.broadcast_to(first, waves.shape), waves], axis=1)
        precision, fit = design @ design.swapaxes(1, 2) + np.eye(4), design @ y
        explained = (np.linalg.solve(precision, fit[..., None])[..., 0] * fit).sum(axis=1)
        logs.append((explained - y @ y - np.linalg.slogdet(precision)[1]) / 2)
    return logsumexp(logs) - 2 * math.log(GRID) - len(y) / 2 * math.log(2 * np.pi)


@numba.njit
def log_density(theta, times, y):
    total, errors = -len(y) / 2 * math.log(2 * np.pi), y.copy()
    for amplitude, frequency, phase in theta.reshape(2, 3):
        if not (amplitude > 0 and LOWEST < frequency < HIGHEST and 0 < phase < 2 * np.pi):
            return -np.inf
        total += math.log(amplitude / (2 * np.pi * (HIGHEST - LOWEST))) - amplitude**2 / 2
        errors -= amplitude * np.sin(2 * np.pi * frequency * times + phase)
    return total - (errors**2).sum() / 2


@numba.njit
def metropolis(times, y, rng):
    draws, steps = np.empty((4, 750, 6)), np.array([0.12, 0.0024, 0.18] * 2)
    for chain in draws:
        theta = np.array([0.8, 0.31, 0.3, 0.6, 0.58, 4.0])
        here = log_density(theta, times, y)
        for step in range(20 * len(chain)):
            offer = theta + steps * rng.standard_normal(6)
            there = log_density(offer, times, y)
            if math.log(rng.random()) < there - here:
                theta, here = offer, there
            chain[step // 20] = theta
    return draws


def report(amplitudes, runs):
    times, y = simulated(np.array(amplitudes), np.random.default_rng(0))
    known, errors = on_a_grid(times, y), []
    for seed in range(runs):
        draws = {"theta": metropolis(times, y, np.random.default_rng(seed))}
        found = us.evidence_from_draws(draws, lambda d: log_density(d["theta"], times, y), rng=seed)
        errors.append(f"{found.log_evidence - known:+.3f} ± {found.se:.3f}")
    print(f"amplitudes {amplitudes}:", ", ".join(errors), flush=True)


if __name__ == "__main__":
    for pair in ((0.6, 0.5), (1.0, 0.5), (1.5, 1.0)):
        report(pair, int(sys.argv[1]) if sys.argv[1:] else 7)
