"""`unswitch fit`, `sample` and `evidence`."""

from pathlib import Path
from typing import Annotated, Any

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


def sample(
    data: a.Data,
    k: a.K,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the draws, which switch labels, as .nc or .csv."),
    ] = None,
    family: a.Family = "normal",
    prior: a.Prior = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    draws: Annotated[int, Option(help="Kept in each chain.")] = 1000,
    chains: int = 4,
    warmup: int = 1000,
    thin: int = 1,
    allocations: Annotated[
        bool, Option("--allocations", help="Keep each observation's component.")
    ] = False,
    decimal: a.Decimal = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
) -> None:
    """Sample a mixture's posterior by Gibbs, and summarise it after relabelling."""
    with command("sample", [data], as_json, report, output) as run:
        lengths: dict[str, Any] = {"draws": draws, "chains": chains, "warmup": warmup, "thin": thin}
        run.settings |= lengths
        tree = unswitch.sample(
            data,
            k,
            a.family_of(family, shared_variance, covariance),
            a.pairs(prior),
            allocations=allocations,
            rng=run.seed(seed),
            **lengths,
            **a.reading(columns, x, decimal),
        )
        result = unswitch.relabel(tree)
        if output:
            from unswitch.draws.writing import write_draws

            write_draws(tree, output)
        run.show(result)


def evidence(
    data: a.Data,
    k: Annotated[str, Option("-k", help="The numbers of components, such as 3 or 1-8.")] = "1-8",
    family: a.Family = "normal",
    prior: a.Prior = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    method: Annotated[
        str,
        Option(
            help="auto, exact, sequential, dual, pruned_dual, bridge, importance, chib or "
            "symmetrised_chib."
        ),
    ] = "auto",
    precision: Annotated[float, Option(help="The standard error to reach.")] = 0.05,
    budget: Annotated[
        float | None, Option(help="The most work for each K, in nominal seconds of one core.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(help="The most real seconds for each K. Results then depend on the machine."),
    ] = None,
    sensitivity: Annotated[bool, Option(help="Also try a narrower and a wider prior.")] = True,
    decimal: a.Decimal = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
) -> None:
    """Compute the evidence for each number of components."""
    with command("evidence", [data], as_json, report) as run:
        ks = a.components_range(k)
        model = (a.family_of(family, shared_variance, covariance), a.pairs(prior))
        options = {
            "method": method,
            "precision": precision,
            "time_limit": time_limit,
            "rng": run.seed(seed),
            **a.reading(columns, x, decimal),
        }
        options |= {} if budget is None else {"budget": budget}
        if len(ks) == 1:
            run.show(unswitch.evidence(data, ks[0], *model, **options))
        else:
            run.show(unswitch.choose_k(data, ks, *model, sensitivity=sensitivity, **options))
