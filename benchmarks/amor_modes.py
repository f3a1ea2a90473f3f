"""`amor` from one start on two weak sinusoids, against a grid over their frequencies.

python benchmarks/amor_modes.py [data sets]

Each row gives the standard deviations of the lower and of the higher frequency. The amplitudes
have normal priors, so that the grid integrates them out exactly; `amor` samples all six numbers.
"""

import sys
import warnings

import numba
import numpy as np

import unswitch as us

TIMES, TRUTH = np.arange(50.0), np.array([0.63, 1.1])
AMPLITUDES = (0.6, 0.8, 1.0, 1.3)  # against noise with a standard deviation of 1


def on_grid(y, cells=600):
    """The frequencies (pairs, 2), the lower first, and their posterior probabilities."""
    grid = (np.arange(cells) + 0.5) * np.pi / cells
    waves = np.concatenate([np.cos(np.outer(grid, TIMES)), np.sin(np.outer(grid, TIMES))])
    pairs = np.column_stack(np.triu_indices(cells))
    rows = np.hstack([pairs, pairs + cells])
    precision = (waves @ waves.T)[rows[:, :, None], rows[:, None]] + np.eye(4)
    fits = (waves @ y)[rows]
    squares = (fits * np.linalg.solve(precision, fits[..., None])[..., 0]).sum(axis=1)
    logs = (squares - np.linalg.slogdet(precision)[1]) / 2
    mass = np.exp(logs - logs.max()) / (1 + (pairs[:, 0] == pairs[:, 1]))
    return grid[pairs], mass / mass.sum()


@numba.njit
def log_density(theta, y):
    errors = y.copy()
    for frequency, cosine, sine in theta:
        errors -= cosine * np.cos(frequency * TIMES) + sine * np.sin(frequency * TIMES)
    return -0.5 * (np.sum(errors**2) + np.sum(theta[:, 1:] ** 2))


def given(y):
    return numba.njit(lambda theta: log_density(theta, y))


def spreads(density, seed, **options):
    initial = np.column_stack([TRUTH, [1, 1], [0, 0]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tree = us.amor(density, initial, bounds={0: (0, np.pi)}, rng=seed, **options)
    sds = np.sort(tree["posterior"]["theta"].to_numpy()[..., 0]).std(axis=(0, 1))
    return f"{sds[0]:.3f} {sds[1]:.3f} {'warned' if caught else '':6}"


def main():
    print(f"{'amplitude':12}{'grid':15}{'amor':19}explore=False")
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 12):
        amplitude = AMPLITUDES[seed % len(AMPLITUDES)]
        y = amplitude * np.cos(np.outer(TIMES, TRUTH)).sum(axis=1)
        y += np.random.default_rng(seed).normal(size=len(TIMES))
        pairs, mass = on_grid(y)
        exact = np.sqrt(mass @ (pairs - mass @ pairs) ** 2)
        density = given(y)
        found = spreads(density, seed), spreads(density, seed, explore=False)
        print(f"{amplitude:<12}{exact[0]:.3f} {exact[1]:.3f}   ", *found, sep=" ", flush=True)


if __name__ == "__main__":
    main()
