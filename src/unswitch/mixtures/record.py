"""Draws of a built-in mixture as a DataTree that carries its model, and the way back.

The posterior's attribute `unswitch` is JSON: the format's version, the component axes, the label
variables and, for a built-in mixture, its family and prior.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from unswitch import __version__
from unswitch.core.errors import Array, InputError
from unswitch.core.result import plain
from unswitch.mixtures.data import Observations
from unswitch.mixtures.family import FAMILIES, PRIORS
from unswitch.mixtures.model import Model

FORMAT = 1


def stamp(components: Mapping[str, Any], labels: Mapping[str, int], **more: Any) -> dict[str, str]:
    """The attributes of a posterior whose structure is known."""
    record = {"format": FORMAT, "components": components, "labels": labels, **more}
    return {
        "inference_library": "unswitch",
        "inference_library_version": __version__,
        "unswitch": json.dumps(plain(record)),
    }


def read_stamp(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """What `stamp` recorded, or nothing."""
    if "unswitch" not in attrs:
        return {}
    try:
        record = json.loads(attrs["unswitch"])
        version, _, _ = int(record["format"]), dict(record["components"]), dict(record["labels"])
    except (TypeError, ValueError, KeyError):
        raise InputError("The posterior's attribute 'unswitch' is damaged. Delete it.") from None
    if version > FORMAT:
        raise InputError(f"These draws have format {version}, from a later unswitch. Upgrade it.")
    return dict(record)


def sample_dataset(variables: Mapping[str, Any], coords: Mapping[str, Any] | None = None) -> xr.Dataset:
    """Arrays (chain, draw, ...) as a Dataset. A value is an array, or (further dims, array)."""
    pairs = {name: v if isinstance(v, tuple) else ((), v) for name, v in variables.items()}
    chains, draws = next(iter(pairs.values()))[1].shape[:2]
    return xr.Dataset(
        {name: (("chain", "draw", *dims), values) for name, (dims, values) in pairs.items()},
        {"chain": np.arange(chains), "draw": np.arange(draws), **(coords or {})},
    )


def to_tree(
    model: Model, theta: Array, state: Array, statistics: Mapping[str, Array], z: Array | None = None
) -> xr.DataTree:
    """Draws theta (chain, draw, K, 1 + D), with hidden hyperparameters and allocations."""
    layout, data, prior = model.layout, model.observations, model.belief
    values = layout.unflatten(model.outward(theta))
    variables: dict[str, Any] = {name: (layout.dims(name), array) for name, array in values.items()}
    hidden = prior.hidden_outward(model, state)
    variables |= {name: hidden[..., h] for h, name in enumerate(prior.hidden[: state.shape[-1]])}
    if z is not None:
        variables["allocation"] = (("observation",), z)
    posterior = sample_dataset(variables, layout.coords(theta.shape[2]))
    posterior.attrs = stamp(
        dict.fromkeys(values, "component"),
        {} if z is None else {"allocation": 0},
        family={"name": model.family.name, **dataclasses.asdict(model.family)},
        prior={"kind": type(prior).__name__, **prior.fields()},
    )
    y = ("observation", data.y[:, 0]) if data.y.shape[1] == 1 else (("observation", "column"), data.y)
    groups = {
        "posterior": posterior,
        "sample_stats": sample_dataset(statistics),
        "observed_data": xr.Dataset({"y": y}).copy(deep=True),
    }
    if data.x is not None:
        groups["constant_data"] = xr.Dataset({"x": (("observation", "term"), data.x.copy())})
    return xr.DataTree.from_dict(groups)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def restore_model(groups: Mapping[str, xr.Dataset]) -> Model | None:
    """The model behind `to_tree`, if its family is imported and its data are still there."""
    record = read_stamp(groups["posterior"].attrs)
    options, prior = dict(record.get("family", {})), record.get("prior", {})
    family = FAMILIES.get(options.pop("name", ""))
    y = groups.get("observed_data", xr.Dataset()).get("y")
    x = groups.get("constant_data", xr.Dataset()).get("x")
    if family is None or prior.get("kind") not in PRIORS or y is None or family.takes_covariates == (x is None):
        return None
    data = Observations(y.to_numpy().reshape(len(y), -1), None if x is None else x.to_numpy())
    sized = family(**{name: _tuples(value) for name, value in options.items()})
    return Model(sized, data, sized.frame(data)).with_prior(prior)
