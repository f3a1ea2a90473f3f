"""Three permutation puzzles from Christian Robert's blog, by search and integer programming."""

from itertools import combinations

import numpy as np
from scipy.optimize import LinearConstraint, milp


def valid(pairs, n):
    members, sums = [i for pair in pairs for i in pair], {a + b for a, b in pairs}
    return (
        len(set(members)) == 2 * len(sums) == 2 * len(pairs)
        and min(members) >= 1
        and max(sums) <= n
    )


def most_pairs(n):
    """The most disjoint pairs from 1..n whose sums differ and are at most n."""
    pairs = [pair for pair in combinations(range(1, n), 2) if sum(pair) <= n]
    uses = [[i in pair for pair in pairs] for i in range(n)] + [
        [sum(pair) == s for pair in pairs] for s in range(n + 1)
    ]
    best = milp(
        -np.ones(len(pairs)), constraints=LinearConstraint(uses, ub=1), integrality=1, bounds=(0, 1)
    )
    return [pair for pair, chosen in zip(pairs, best.x, strict=True) if chosen > 0.5]


def pair_bound(n):
    """m pairs add up to at least 1 + … + 2m, and their sums to at most n + … + (n − m + 1)."""
    return max(m for m in range(n) if sum(range(2 * m + 1)) <= sum(range(n - m + 1, n + 1)))


def constructed_pairs(n):
    """Small evens and odds, each against a falling run, so that the sums rise by one."""
    q = (n - 3) // 5
    return [(2 * i, 3 * q + 2 - i) for i in range(1, q + 1)] + [
        (2 * i + 1, 4 * q + 2 - i) for i in range(q + 1)
    ]


def ring(width, limit, start=(10,)):
    """A ring of 0..10 in which no `width` neighbours add up to more than `limit`, if any."""
    if len(start) == 11:
        return start if all(sum((start * 2)[i : i + width]) <= limit for i in range(11)) else None
    longer = ((*start, value) for value in range(10) if value not in start)
    return next(
        filter(None, (ring(width, limit, s) for s in longer if sum(s[-width:]) <= limit)), None
    )


def seating(rng):
    """Six courses at which all 20 guests meet, as each guest's table in each course.

    Annealing finds two courses, and a rotation of the guests in threes makes the others.
    """
    turn = np.append(np.roll(np.arange(18).reshape(6, 3), 1, axis=1), [18, 19])

    def courses(base):
        return np.vstack([base, base[:, turn], base[:, turn[turn]]])

    def strangers(base):
        tables = courses(base)
        return np.sum(~(tables[:, :, None] == tables[:, None]).any(axis=0))

    base = rng.permuted(np.tile(np.arange(20) % 4, (2, 1)), axis=1)
    cost = strangers(base)
    while cost:
        trial = base.copy()
        course = rng.integers(2)
        guests = rng.integers(20, size=2)
        trial[course, guests] = trial[course, guests[::-1]]
        if (new := strangers(trial)) <= cost + 2 * rng.exponential():
            base, cost = trial, new
    return courses(base)


pairs, many = most_pairs(33), constructed_pairs(2014)
assert valid(pairs, 33) and valid(many, 2014)
print(f"n=33: {len(pairs)} pairs, {pairs}")
print(f"n=2014: {len(many)} pairs by construction, and at most {pair_bound(2014)} by counting")
for width in (2, 3, 5):
    limit, found = next((limit, r) for limit in range(5 * width, 55) if (r := ring(width, limit)))
    print(f"{width} neighbours: the largest sum is at least {limit}, as in {found}")
for number, tables in enumerate(seating(np.random.default_rng(0)), 1):
    print(f"course {number}:", *(np.flatnonzero(tables == table) for table in range(4)))
print(
    "Five courses have 20 tables, and covering every pair takes C(20,5,2) = 21 (Gordon and "
    "Stinson)."
)
