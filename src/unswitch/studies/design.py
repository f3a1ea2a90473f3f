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

_WHOLE = (int, "a whole number")
_NUMBER = (int | float, "a number")
_KINDS: dict[str, tuple[Any, str]] = {
    "truth": (dict | list, "a table headed [truth], or several headed [[truth]]"),
    "n": (int | list, "a whole number or a list of them"),
    "replicates": _WHOLE,
    "schemes": (str | list, "a name in quotes or a list of them"),
    "k": (int | list, "a whole number or a list of them"),
    "fitter": (str | dict, "a family's name in quotes, or a table of them"),
    "seed": _WHOLE,
    "starts": _WHOLE,
    "from_truth": (bool, "true or false"),
    "tolerance": _NUMBER,
    "level": _NUMBER,
    "x": (str, "a file's name in quotes"),
}


def _in_lower_case(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError("two keys differ only in letter case. Keep one.")
    return lowered


def _mixture(table: Any, where: str) -> Mixture:
    try:
        values = _in_lower_case(dict(table))
        values.pop("name", None)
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
    text = "\n".join(read_lines(path, encoding))
    try:
        design = _in_lower_case(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key, value in design.items():
        if key not in _KINDS:
            raise InputError(f"{path}: {unknown('key', key, _KINDS)}")
        kind, wanted = _KINDS[key]
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise InputError(f"{path}: {key} cannot be {value!r}. It takes {wanted}.")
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
            str(_in_lower_case(table).get("name", i)): m
            for i, (table, m) in enumerate(zip(truth, mixtures, strict=True), 1)
        }
        if len(design["truth"]) < len(truth):
            raise InputError(f"{path}: two truths have the same name.")
    if "x" in design:
        design["x"] = Path(path).parent / design["x"]
    design["rng"] = design.pop("seed", None)
    return design
