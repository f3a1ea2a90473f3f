"""gensim's latent Dirichlet allocation."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from unswitch.core.errors import Array
from unswitch.interop.adapter import FIRST, Adapter, Axes, descends_from


class Topics(Adapter):
    """LdaModel and LdaMulticore."""

    kind = "profiles"
    fixed = ("lifecycle_events", "callbacks")

    def parameters(self) -> dict[str, Array]:
        return {"components": self.model.get_topics()}

    def moving(self) -> dict[str, Axes]:
        by_topic = np.ndim(self.model.eta) == 2
        return {"alpha": FIRST, "expElogbeta": FIRST, "eta": FIRST if by_topic else ()}

    def finish(self, moved: Any, permutation: Array) -> None:
        state = moved.state
        state.sstats = state.sstats[permutation]
        if np.ndim(state.eta) == 2:
            state.eta = state.eta[permutation]

    def memberships(self, data: Any) -> Array:
        model = copy.copy(self.model)
        model.random_state = copy.deepcopy(model.random_state)  # inference draws from it
        amounts = model.inference(list(data))[0]
        return amounts / amounts.sum(axis=1, keepdims=True)

    def feature_names(self) -> Sequence[str]:
        return [str(self.model.id2word[word]) for word in range(self.model.num_terms)]


def adapt(model: object) -> Adapter | None:
    return Topics(model) if descends_from(model, "gensim", "LdaModel") else None
