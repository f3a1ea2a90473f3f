"""`unswitch evidence`."""

from typing import Annotated

from typer import Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command


def evidence(
    data: a.Data,
    k: Annotated[str, Option("-k", help="The numbers of components, such as 3 or 1-8.")] = "1-8",
    family: a.Family = None,
    prior: a.Prior = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    weights: a.Weights = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    method: Annotated[
        str,
        Option(
            help="auto, exact, sequential, dual, pruned_dual, bridge, importance, chib or "
            "symmetrised_chib."
        ),
    ] = "auto",
    precision: Annotated[
        float | None, Option(help="The standard error to reach, 0.05 by default.")
    ] = None,
    budget: Annotated[
        float | None, Option(help="The most work for each K, in nominal seconds of one core.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(help="The most real seconds for each K. Results then depend on the machine."),
    ] = None,
    sensitivity: Annotated[bool, Option(help="Also try nearby priors.")] = True,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Compute the evidence for each number of components."""
    with command("evidence", [data], as_json, report, overwrite=overwrite) as run:
        ks = a.components_range(k)
        model = (a.family_of(family, shared_variance, covariance), a.pairs(prior))
        options = {
            "method": method,
            "precision": precision,
            "budget": budget,
            "time_limit": time_limit,
            "rng": run.seed(seed),
            **a.reading(columns, x, decimal, encoding, weights),
        }
        if len(ks) == 1:
            run.show(unswitch.evidence(data, ks[0], *model, **options))
        else:
            run.show(unswitch.choose_k(data, ks, *model, sensitivity=sensitivity, **options))
