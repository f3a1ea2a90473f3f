"""The options that commands share, and their text as Python values."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print JSON for programs, in place of tables.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained page.")]
Seed = Annotated[int | None, Option(min=0, help="The seed. By default one is drawn, and shown.")]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="The decimal mark, '.' or ',', if the file leaves it in doubt."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The encoding of text files, such as cp1252. By default, UTF-8."),
]
Weights = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that says how often each row occurs.")
]
Chains = Annotated[
    int | None,
    Option(min=1, help="The number of chains, one after another, in a table that names none."),
]
Overwrite = Annotated[
    bool,
    Option("--overwrite", "--force", help="Replace output files that unswitch did not write."),
]
Data = Annotated[Path, Argument(help="A CSV file with a row for each observation.")]
K = Annotated[int, Option("-k", help="The number of components.")]
Family = Annotated[
    str | None, Option(help="normal, mvnormal, poisson, bernoulli, categorical or regression.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--columns", "--column", "-c", metavar="A,B", help="The columns to model. By default, all."
    ),
]
Covariates = Annotated[
    list[str] | None,
    Option("--x", "-x", metavar="A,B", help="The columns of covariates, for a regression."),
]
SharedVariance = Annotated[
    bool, Option("--shared-variance", help="One variance for all normal or regression components.")
]
Covariance = Annotated[
    str | None, Option(metavar="FORM", help="For mvnormal: full, diagonal or shared.")
]
Prior = Annotated[
    list[str] | None,
    Option(
        metavar="FIELD=VALUE,...",
        help="Fields of the prior, as in alpha=4,kappa=0.1, or JSON. kind=RichardsonGreen picks "
        "another prior.",
    ),
]
Components = Annotated[
    list[str] | None,
    Option(
        metavar="NAME[:AXES]",
        help="A variable with its component axes (mu:0, trans:0,1), a dimension, a pattern "
        "(sigma{k}), or none. Repeat for each.",
    ),
]
Logits = Annotated[
    list[str] | None,
    Option(metavar="NAME:CLASS", help="Logits against a reference class, counted from 0."),
]
Sticks = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Stick-breaking fractions, or one mixing proportion."),
]
Schemes = Annotated[
    list[str] | None,
    Option("--schemes", "--scheme", metavar="A,B", help="The labelling schemes, or all."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
]


def _error(message: str) -> Exception:
    from unswitch.core.errors import InputError

    return InputError(message)


def names(values: list[str] | None) -> list[str] | None:
    """Repeated or comma-separated names as one list."""
    return (
        [name.strip() for value in values for name in re.split(r",(?![^\[]*\])", value)]
        if values
        else None
    )


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text.strip()


def pairs(values: list[str] | None, default: Any = None) -> dict[str, Any] | None:
    """A mapping from name:value or name=value pairs, or from JSON. "none" is an empty one."""
    if not values:
        return None
    found: dict[str, Any] = {}
    for value in values:
        if value.lstrip().startswith('{"'):
            if not isinstance(given := _value(value), dict):
                raise _error(f"{value!r} is not valid JSON.")
            found |= given
            continue
        parts = re.split(r",\s*(?=[^,:=\[\]]+[:=])" if re.search("[:=]", value) else ",", value)
        for name, *rest in (
            re.split("[:=]", part, maxsplit=1) for part in parts if part.lower() != "none"
        ):
            if rest and isinstance(given := _value(rest[0]), str) and "," in given:
                given = [_value(item) for item in given.split(",")]
            if name.strip() in found:
                raise _error(f"{name.strip()!r} is given twice. Give it once.")
            found[name.strip()] = given if rest else default
    return found


def components_range(text: str) -> list[int]:
    """3, 1-8 or 2,4-6."""
    spans = [
        re.fullmatch(r"\s*(\d{1,3})\s*(?:(?:-|:|\.\.)\s*(\d{1,3})\s*)?", part)
        for part in text.split(",")
    ]
    ks = [k for span in spans if span for k in range(int(span[1]), int(span[2] or span[1]) + 1)]
    if not all(span and int(span[1]) <= int(span[2] or span[1]) for span in spans):
        raise _error(f"-k takes a number or a range, such as 3, 1-8 or 2,4-6, not {text!r}.")
    return ks


def family_of(name: str | None, shared_variance: bool, covariance: str | None) -> Any:
    """A family with the options that were given. None if nothing was, so that the data choose."""
    from unswitch.mixtures.model import as_family

    if name is None and covariance is None and not shared_variance:
        return None
    family = as_family(name or ("mvnormal" if covariance else "normal"))
    given = {"shared_variance": shared_variance or None, "covariance": covariance}
    options = {option: value for option, value in given.items() if value is not None}
    for option in options.keys() - {field.name for field in dataclasses.fields(family)}:
        raise _error(f"--{option.replace('_', '-')} does not apply to the {family.name} family.")
    return dataclasses.replace(family, **options)


def reading(
    columns: list[str] | None,
    x: list[str] | None,
    decimal: str | None,
    encoding: str | None = None,
    weights: str | None = None,
) -> dict[str, Any]:
    """The arguments that say how to read a data file."""
    given = {"columns": names(columns), "x": names(x), "decimal": decimal}
    optional = {"encoding": encoding, "weights": weights}
    return given | {name: value for name, value in optional.items() if value is not None}
