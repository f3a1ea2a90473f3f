"""The ways in which models write K weights or effects as other numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unswitch.core.errors import Array
from unswitch.symmetries.actions import Coded

_ROUNDING = 2e-3  # of a sum of weights that were saved with three decimals


def sums_to_one(values: Array, axis: int) -> bool:
    """Whether values (S, ...) are shares of a whole along an axis, counted after the draws."""
    sample = values[:: max(len(values) // 16, 1)]
    return bool(
        sample.dtype.kind == "f"
        and sample.min() >= 0
        and np.abs(sample.sum(axis=axis + 1) - 1).max() < _ROUNDING
    )


def _softmax(full: Array) -> Array:
    powers = np.exp(full - full.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _with_rest(stored: Array, total: float) -> Array:
    return np.concatenate([stored, total - stored.sum(axis=-1, keepdims=True)], axis=-1)


@dataclass(frozen=True)
class Logits(Coded):
    """Differences from the class `reference`: K − 1 of them, or K with a zero."""

    reference: int = 0

    noun: ClassVar[str] = "logits"
    full_length: ClassVar[bool] = True

    def admits(self, values: Array, k: int) -> bool:
        stored = self._last(values)
        return stored.shape[-1] < k or not stored[..., self.reference].any()

    def decode(self, stored: Array, k: int) -> Array:
        full = stored if stored.shape[-1] == k else np.insert(stored, self.reference, 0.0, axis=-1)
        return np.asarray(full - full.mean(axis=-1, keepdims=True))

    def encode(self, full: Array, stored: Array) -> Array:
        new = full - full[..., [self.reference]]
        return new if new.shape == stored.shape else np.delete(new, self.reference, axis=-1)

    def weights(self, full: Array) -> Array:
        return _softmax(full)

    def describe(self) -> str:
        return f"{self.site} (logits against class {self.reference})"


@dataclass(frozen=True)
class Shares(Coded):
    """All weights but the last, which is what they leave of one."""

    noun: ClassVar[str] = "shares, with the last implied"

    def admits(self, values: Array, k: int) -> bool:
        return bool(values.min() >= 0 and self._last(values).sum(axis=-1).max() <= 1 + _ROUNDING)

    def decode(self, stored: Array, k: int) -> Array:
        return np.maximum(_with_rest(stored, 1), 0)

    def encode(self, full: Array, stored: Array) -> Array:
        return full[..., :-1]

    def weights(self, full: Array) -> Array:
        return full


@dataclass(frozen=True)
class Sticks(Coded):
    """Stick-breaking fractions: K − 1, or K and then a remainder that stays as it is."""

    noun: ClassVar[str] = "stick-breaking fractions"
    full_length: ClassVar[bool] = True

    def admits(self, values: Array, k: int) -> bool:
        return bool(0 <= values.min() <= values.max() <= 1)

    @staticmethod
    def _pieces(fractions: Array) -> Array:
        """Each fraction's share of the whole stick, and then what is left."""
        ones = np.ones((*fractions.shape[:-1], 1))
        left = np.concatenate([ones, np.cumprod(1 - fractions, axis=-1)], axis=-1)
        return np.asarray(np.concatenate([fractions, ones], axis=-1) * left)

    def decode(self, stored: Array, k: int) -> Array:
        return self._pieces(stored)[..., :k]

    def encode(self, full: Array, stored: Array) -> Array:
        remainder = self._pieces(stored)[..., full.shape[-1] :].sum(axis=-1, keepdims=True)
        left = np.cumsum(full[..., ::-1], axis=-1)[..., ::-1] + remainder
        fractions = np.divide(full, left, out=np.ones_like(full), where=left > 0)
        return np.asarray(fractions[..., : stored.shape[-1]])

    def weights(self, full: Array) -> Array:
        return full


@dataclass(frozen=True)
class LogitSticks(Sticks):
    """The log odds of stick-breaking fractions, as samplers hold them."""

    noun: ClassVar[str] = "log odds of stick-breaking fractions"

    def admits(self, values: Array, k: int) -> bool:
        return True

    @staticmethod
    def _logs(odds: Array) -> Array:
        """The logs of `_pieces`, which keep the digits of fractions near one."""
        zeros = np.zeros((*odds.shape[:-1], 1))
        left = np.concatenate([zeros, -np.cumsum(np.logaddexp(0, odds), axis=-1)], axis=-1)
        return np.asarray(np.concatenate([-np.logaddexp(0, -odds), zeros], axis=-1) + left)

    def decode(self, stored: Array, k: int) -> Array:
        return self._logs(stored)[..., :k]

    def encode(self, full: Array, stored: Array) -> Array:
        logs = np.concatenate([full, self._logs(stored)[..., full.shape[-1] :]], axis=-1)
        left = np.logaddexp.accumulate(logs[..., ::-1], axis=-1)[..., ::-1]
        return np.asarray(logs[..., :-1] - left[..., 1:])

    def weights(self, full: Array) -> Array:
        return np.asarray(np.exp(full))


@dataclass(frozen=True)
class Centred(Coded):
    """All but the last of K values that sum to zero. PyMC holds a simplex's logs in this way."""

    noun: ClassVar[str] = "values that sum to zero, with the last implied"

    def decode(self, stored: Array, k: int) -> Array:
        return _with_rest(stored, 0)

    def encode(self, full: Array, stored: Array) -> Array:
        return full[..., :-1]

    def weights(self, full: Array) -> Array:
        return _softmax(full)


@dataclass(frozen=True)
class ZeroSum(Coded):
    """K values that sum to zero, reflected onto K − 1 axes, as PyMC holds a ZeroSumNormal."""

    noun: ClassVar[str] = "coordinates of values that sum to zero"

    def decode(self, stored: Array, k: int) -> Array:
        total = stored.sum(axis=-1, keepdims=True)
        return _with_rest(stored - total / (k + math.sqrt(k)), 0)

    def encode(self, full: Array, stored: Array) -> Array:
        return np.asarray(full[..., :-1] - full[..., -1:] / (1 + math.sqrt(full.shape[-1])))


UNCONSTRAINED: dict[str, type[Coded]] = {
    "simplex": Centred,
    "zerosum": ZeroSum,
    "sticks": LogitSticks,
}
