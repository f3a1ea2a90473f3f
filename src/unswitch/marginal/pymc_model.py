"""A PyMC model's log density, on the variables as its draws hold them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from unswitch.core.errors import Array, InputError, listing
from unswitch.marginal.symmetry import Density


def is_pymc_model(value: Any) -> bool:
    return hasattr(value, "free_RVs") and hasattr(value, "compile_logp")


def model_density(model: Any) -> tuple[Density, list[str]]:
    """The joint log density with no Jacobian, and the names of the free variables."""
    from pymc.model.transform.conditioning import remove_value_transforms

    if discrete := [value.name for value in model.discrete_value_vars]:
        raise InputError(
            f"The model has discrete variables ({listing(discrete)}). Sum them out, as pm.Mixture "
            "does."
        )
    for variable, transform in model.rvs_to_transforms.items():
        kinds = " ".join(
            type(part).__name__ for part in getattr(transform, "transform_list", [transform])
        )
        if "Ordered" in kinds:
            raise InputError(
                f"The prior is not symmetric: {variable.name!r} is constrained to be ordered, "
                "which PyMC does not normalise. Remove that transform."
            )
    plain = remove_value_transforms(model)
    types = {value.name: value.dtype for value in plain.value_vars}
    compiled = plain.compile_logp(jacobian=False)

    def density(values: Mapping[str, Array]) -> float:
        return float(
            compiled({name: np.asarray(values[name], kind) for name, kind in types.items()})
        )

    return density, list(types)
