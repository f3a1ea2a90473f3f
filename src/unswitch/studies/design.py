"""A study's design, from a TOML file. Every key and value is checked before any work starts."""

from __future__ import annotations

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

from unswitch.core.errors import InputError, unknown
from unswitch.core.files import PathLike
from unswitch.draws.text import read_lines
from unswitch.mixtures.mixture import Mixture
from unswitch.mixtures.model import as_family

_KINDS: dict[str, Any] = {
    "truth": dict | list,
    "n": int | list,
    "replicates": int,
    "schemes": str | list,
    "seed": int,
    "starts": int,
    "from_truth": bool,
    "tolerance": float,
    "level": float,
    "x": str,
}


def _mixture(table: Any, where: str) -> Mixture:
    try:
        values = {str(key).lower(): value for key, value in dict(table).items() if key != "name"}
        family = as_family(values.pop("family", "normal"))
        fields = [field.name for field in dataclasses.fields(family)]
        # For mvnormal, covariance is both an option and a parameter; the option is spelt `form`.
        options = {
            name: values.pop(name) for name in fields if name in values and name != "covariance"
        }
        options |= (
            {"covariance": values.pop("form")}
            if "form" in values and "covariance" in fields
            else {}
        )
        return Mixture(dataclasses.replace(family, **options), **values)
    except (InputError, TypeError, ValueError) as error:
        raise InputError(f"{where}: {error}") from None


def read_design(path: PathLike, encoding: str | None = None) -> dict[str, Any]:
    """The arguments of `study`, with the seed as `rng`."""
    try:
        design = {
            key.lower(): value
            for key, value in tomllib.loads("\n".join(read_lines(path, encoding))).items()
        }
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}.") from None
    for key, value in design.items():
        if key not in _KINDS:
            raise InputError(f"{path}: {unknown('key', key, _KINDS)}")
        if not isinstance(value, _KINDS[key]):
            raise InputError(
                f"{path}: {key} cannot be {value!r}. It takes: "
                f"{getattr(_KINDS[key], '__name__', _KINDS[key])}."
            )
    for key in {"truth", "n"} - design.keys():
        raise InputError(
            f"{path} needs {'a [truth] table' if key == 'truth' else 'n, above the first table'}."
        )
    truth = design["truth"]
    if isinstance(truth, dict):
        design["truth"] = _mixture(truth, f"{path}, [truth]")
    else:
        mixtures = [
            _mixture(table, f"{path}, [[truth]] number {i}") for i, table in enumerate(truth, 1)
        ]
        design["truth"] = {
            str(table.get("name", i)): m
            for i, (table, m) in enumerate(zip(truth, mixtures, strict=True), 1)
        }
        if len(design["truth"]) < len(truth):
            raise InputError(f"{path}: two truths have the same name.")
    if "x" in design:
        design["x"] = Path(path).parent / design["x"]
    design["rng"] = design.pop("seed", None)
    return design
