"""The ways in which a model writes its variables, each with its inverse.

The oracle works on plain variables: arrays (draw, ...) on which a symmetry acts along whole axes.
`write` turns them into what a sampler would save, and `read` turns that back.
"""

from dataclasses import dataclass

import numpy as np


def write(writings, plain):
    for writing in writings:
        plain = writing.write(plain)
    return plain


def read(writings, saved):
    for writing in reversed(writings):
        saved = writing.read(saved)
    return saved


@dataclass(frozen=True)
class OneVariable:
    name: str

    def write(self, plain):
        return plain | {self.name: self.encode(plain[self.name])}

    def read(self, saved):
        if self.name not in saved:  # a model is given the posterior group alone
            return saved
        return saved | {self.name: self.decode(saved[self.name])}


@dataclass(frozen=True)
class Labels(OneVariable):
    """Whole numbers from `base`. Plainly, indicators along a last axis."""

    k: int
    base: int = 0
    dtype: type = np.int64

    def encode(self, values):
        return (values.argmax(axis=-1) + self.base).astype(self.dtype)

    def decode(self, values):
        return (values[..., None] == self.base + np.arange(self.k)).astype(np.float32)


@dataclass(frozen=True)
class Logits(OneVariable):
    """Differences from a reference class, whose zeros may be kept. Plainly, centred logits."""

    axis: int = 0
    reference: int = 0
    zeros: bool = False

    def encode(self, values):
        values = values - np.take(values, [self.reference], self.axis + 1)
        return values if self.zeros else np.delete(values, self.reference, self.axis + 1)

    def decode(self, values):
        if self.zeros:
            values = np.delete(values, self.reference, self.axis + 1)
        values = np.insert(values.astype(float), self.reference, 0, self.axis + 1)
        return values - values.mean(axis=self.axis + 1, keepdims=True)


@dataclass(frozen=True)
class Sticks(OneVariable):
    """Fractions of what is left of a stick, perhaps without a last one of 1. Plainly, lengths."""

    last: bool = True

    def encode(self, values):
        rest = np.maximum(1 - values.sum(axis=-1, keepdims=True), 0)
        fractions = values / (rest + values[..., ::-1].cumsum(axis=-1)[..., ::-1])
        return fractions if self.last else fractions[..., :-1]

    def decode(self, values):
        ones = np.ones_like(values[..., :1], dtype=float)
        fractions = values.astype(float) if self.last else np.concatenate([values, ones], axis=-1)
        return fractions * np.concatenate([ones, np.cumprod(1 - fractions[..., :-1], -1)], -1)


@dataclass(frozen=True)
class AllButLast(OneVariable):
    """Entries with a fixed total: weights (1), or PyMC's unconstrained simplex (0)."""

    total: float = 1.0

    def encode(self, values):
        return values[..., :-1]

    def decode(self, values):
        last = self.total - values.sum(axis=-1, keepdims=True, dtype=float)
        return np.concatenate([values, last], axis=-1)


@dataclass(frozen=True)
class Share(OneVariable):
    """The first of two weights, with no axis of its own."""

    def encode(self, values):
        return values[..., 0]

    def decode(self, values):
        return np.stack([values, 1 - values.astype(float)], axis=-1)


@dataclass(frozen=True)
class Angle(OneVariable):
    """Angles from `start`. Plainly, points on the unit circle, so whole turns do not count."""

    start: float = -np.pi
    period: float = 2 * np.pi

    def encode(self, values):
        return (
            np.angle(values) / (2 * np.pi) * self.period - self.start
        ) % self.period + self.start

    def decode(self, values):
        return np.exp(2j * np.pi * values.astype(float) / self.period)


@dataclass(frozen=True)
class Entries:
    """Plain vectors whose entries are scattered over flat vectors or named scalars.

    `places` gives, for each plain variable, where each of its entries is saved: a scalar's name,
    or (a vector's name, a position). Every position of such a vector must be listed.
    """

    places: dict

    def write(self, plain):
        saved = {name: values for name, values in plain.items() if name not in self.places}
        vectors = {}
        for name, places in self.places.items():
            for column, place in zip(plain[name].T, places, strict=True):
                if isinstance(place, str):
                    saved[place] = column
                else:
                    vectors.setdefault(place[0], {})[place[1]] = column
        for name, columns in vectors.items():
            saved[name] = np.column_stack([columns[j] for j in range(len(columns))])
        return saved

    def read(self, saved):
        used = {p if isinstance(p, str) else p[0] for ps in self.places.values() for p in ps}
        return {name: values for name, values in saved.items() if name not in used} | {
            name: np.column_stack(
                [saved[p] if isinstance(p, str) else saved[p[0]][:, p[1]] for p in places]
            )
            for name, places in self.places.items()
        }

    def scalars(self):
        return {p for places in self.places.values() for p in places if isinstance(p, str)}
