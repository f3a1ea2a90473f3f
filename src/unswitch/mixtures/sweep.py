"""A quick search over numbers of components and forms of variance, each of which starts others."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from unswitch.core import threads
from unswitch.mixtures import moves
from unswitch.mixtures.model import Model
from unswitch.mixtures.search import Search

_TOLERANCE, _STEPS = 1e-4, 30  # enough to tell the good starts from the bad
_SPLITS, _FRESH, _DROPS = 4, 1, 2  # starts of each kind for one K and form
_CONTENDER = 10.0  # in BIC: a fit this near the best is searched further
_CONTENDERS = 3
_MOVES, _ROUNDS = 24, 8  # the effort on each contender


class Sweep:
    """A `Search` for each form of variance. The models share their rows."""

    def __init__(self, models: Mapping[str, Model], rng: np.random.Generator) -> None:
        self.searches = {
            form: Search(model, stream, _STEPS, _TOLERANCE)
            for (form, model), stream in zip(models.items(), rng.spawn(len(models)), strict=True)
        }
        self.most = 0

    def up_to(self, most: int) -> None:
        """Reach each new K by splitting a component of the K before, and from k-means."""

        def rise(search: Search) -> None:
            for k in range(self.most + 1, most + 1):
                starts = [search.fresh(k, _FRESH)]
                if k > 1:
                    starts.append(search.moved(moves.split, search.parents(k - 1, _SPLITS, 1.3)))
                search.climb(*starts)

        threads.run(rise, list(self.searches.values())[::-1])
        self.most = most

    def down(self) -> None:
        """Reach each K again from the other forms, and by dropping a component of the K above."""
        lent = {
            (form, k): [
                search.lent(other, k) for other in self.searches.values() if other is not search
            ]
            for form, search in self.searches.items()
            for k in range(2, self.most + 1)
        }

        def fall(form: str) -> None:
            search = self.searches[form]
            for k in range(self.most, 1, -1):
                starts = lent[form, k]
                if k < self.most:
                    starts.append(moves.dropped(search.parents(k + 1, _DROPS, 1), search.rng))
                if starts:
                    search.climb(*starts)

        threads.run(fall, list(self.searches)[::-1])

    def bic(self, n: int) -> dict[tuple[str, int], float]:
        """Each form and K's BIC so far, less a constant, if the data had n observations."""
        values = {}
        for form, search in self.searches.items():
            for k in search.found:
                best, model = search.best(k), search.model
                fit = -2 * best.height * n / model.n if best.sound else math.inf
                values[form, k] = float(fit + model.layout.free(k) * math.log(n))
        return values

    def settle(self, n: int, ks: list[int]) -> None:
        """Search further wherever the best BIC among `ks` might be."""
        values = {cell: value for cell, value in self.bic(n).items() if cell[1] in ks}
        for form, k in sorted(values, key=values.__getitem__)[:_CONTENDERS]:
            if k > 1 and values[form, k] < min(values.values()) + _CONTENDER:
                self.searches[form].refine(k, _MOVES, _ROUNDS, patience=1)
