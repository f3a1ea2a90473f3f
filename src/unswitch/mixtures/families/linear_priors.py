"""Conjugate priors for the normal, mvnormal and regression families."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from unswitch.core.compiled import on_arrays
from unswitch.core.errors import Array, InputError
from unswitch.mixtures.families import linear_kernels
from unswitch.mixtures.families.linear import LinearFrame
from unswitch.mixtures.family import Prior
from unswitch.mixtures.layout import positive_definite

if TYPE_CHECKING:
    from unswitch.mixtures.model import Model

VARIANCE_SHARE = 0.05  # the default prior mean of a component's variance, against the data's


def linear_frame(model: Model) -> LinearFrame:
    assert isinstance(model.frame, LinearFrame)
    return model.frame


@dataclass(frozen=True, kw_only=True)
class _Conjugate(Prior):
    mean: Any = None
    kappa: Any = None

    update = staticmethod(linear_kernels.update)
    log_density = staticmethod(linear_kernels.log_density)
    log_marginal = staticmethod(linear_kernels.log_marginal)

    def wishart(self, columns: int) -> tuple[float, Array]:
        """The degrees of freedom and scale matrix of the covariance of all columns."""
        raise NotImplementedError

    def defaults(self, model: Model) -> dict[str, Any]:
        y, x = model.observations.y, model.observations.x
        return {
            "mean": np.squeeze(y.mean(axis=0) if x is None else linear_frame(model).centre),
            "kappa": 0.01,
        }

    def widened(self, factor: float) -> Self:
        return replace(self, kappa=self.kappa / factor)

    def pack(self, model: Model) -> Array:
        frame = linear_frame(model)
        blocks, p, d = frame.family.sizes()
        if np.size(self.mean) not in (1, frame.centre.size):
            raise InputError(
                f"The prior's mean needs {frame.centre.size} numbers, not {np.size(self.mean)}."
            )
        mean = frame.coefficients_inward(np.resize(self.mean, frame.centre.shape))
        df, scale = self.wishart(blocks * d)
        df = df - (blocks - 1)
        scale = scale / np.outer(frame.scale, frame.scale)
        if np.any(np.diag(scale) < 1e-12 * (self.kappa * np.sum(mean**2, axis=0) + model.n)):
            raise InputError(
                "The prior's scale is negligible beside the data's spread or the prior mean's "
                "distance from them. Check that the prior is in the data's units."
            )
        packed = []
        for block in range(blocks):
            own = slice(block * d, (block + 1) * d)
            rows = np.hstack([np.eye(p), mean[:, own]])
            packed += [*(self.kappa * rows.T @ rows).ravel(), *scale[own, own].ravel(), df]
            packed += [0.5 * p * d * math.log(self.kappa / (2 * math.pi))]
            packed += [
                on_arrays(linear_kernels.log_wishart_constant)(
                    df, d, np.linalg.slogdet(scale[own, own])[1]
                )
            ]
        return np.array(packed)


@dataclass(frozen=True, kw_only=True)
class NormalInverseGamma(_Conjugate):
    """variance ~ InverseGamma(shape, scale), and mean ~ N(mean, variance / kappa).

    For a regression, coefficients ~ N(mean, variance·(kappa·XᵀX / n)⁻¹), so that kappa is again
    the prior's worth in observations.
    """

    shape: float = 1.5
    scale: float | None = None

    signed = arrays = ("mean",)

    def defaults(self, model: Model) -> dict[str, Any]:
        variance = VARIANCE_SHARE * linear_frame(model).scale[0] ** 2
        return super().defaults(model) | {"scale": max(self.shape - 1, 0.5) * variance}

    def wishart(self, columns: int) -> tuple[float, Array]:
        return 2 * self.shape, 2 * np.full((1, 1), self.scale)


@dataclass(frozen=True, kw_only=True)
class NormalInverseWishart(_Conjugate):
    """covariance ~ InverseWishart(df, scale), and mean ~ N(mean, covariance / kappa).

    With a diagonal covariance, the variances are independent, each with the marginal of that.
    """

    df: float | None = None
    scale: Any = None

    signed = arrays = ("mean", "scale")

    def defaults(self, model: Model) -> dict[str, Any]:
        # With more columns, components differ less in each, and a narrow prior costs each one more.
        share = VARIANCE_SHARE ** (len(linear_frame(model).scale) ** -0.5)
        variances = share * linear_frame(model).scale ** 2
        df = len(variances) + 2 if self.df is None else self.df
        scale = max(df - len(variances) - 1, 1) * np.diag(variances)
        return super().defaults(model) | {"df": df, "scale": scale, "kappa": share / 5}

    def wishart(self, columns: int) -> tuple[float, Array]:
        scale = np.array(self.scale)
        scale = scale * np.eye(columns) if scale.shape in ((), (columns,)) else scale
        if scale.shape != (columns, columns) or not positive_definite(scale):
            raise InputError(
                f"The prior's scale must be a symmetric positive definite {columns}×{columns} "
                "matrix."
            )
        if self.df is None or self.df <= columns - 1:
            raise InputError(
                f"The prior's df is {self.df}, which makes it improper. It must exceed "
                f"{columns - 1}."
            )
        return self.df, scale
