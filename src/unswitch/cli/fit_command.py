"""`unswitch fit`."""

from typing import Annotated

from typer import Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command


def fit(
    data: a.Data,
    k: a.K,
    family: a.Family = "normal",
    columns: a.Columns = None,
    x: a.Covariates = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    starts: Annotated[
        int | None, Option(help="EM's starts. By default, many where they are cheap.")
    ] = None,
    information: Annotated[
        str, Option(help="Standard errors from the observed or the expected information.")
    ] = "observed",
    decimal: a.Decimal = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
) -> None:
    """Fit a mixture by EM, with standard errors."""
    with command("fit", [data], as_json, report) as run:
        chosen = a.family_of(family, shared_variance, covariance)
        run.show(
            unswitch.fit(
                data,
                k,
                chosen,
                starts=starts,
                information=information,
                rng=run.seed(seed),
                **a.reading(columns, x, decimal),
            )
        )
