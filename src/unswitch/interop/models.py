"""From what a user gives as `model` to a `Model`."""

from __future__ import annotations

from unswitch.core.errors import InputError
from unswitch.interop.density import Model
from unswitch.interop.function import FunctionModel
from unswitch.interop.pymc import PyMCModel


def as_model(model: object) -> Model:
    """A PyMC model, a log density function, or the result of `numpyro_model` or `stan_model`."""
    if isinstance(model, Model):
        return model
    if hasattr(model, "free_RVs") and hasattr(model, "rvs_to_transforms"):
        return PyMCModel(model)
    if hasattr(model, "exe_file"):
        raise InputError("A Stan model needs its data. Give unswitch.stan_model(model, data).")
    if callable(model):
        return FunctionModel(model)
    raise InputError(
        "model must be a PyMC model, a function from a dict of one draw's variables to a log "
        "density, unswitch.numpyro_model(f, *args) or unswitch.stan_model(model, data), not a "
        f"{type(model).__name__}."
    )
