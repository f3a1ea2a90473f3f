"""`unswitch sample`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command


def sample(
    data: a.Data,
    k: a.K,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the draws, which switch labels, as .nc or .csv."),
    ] = None,
    family: a.Family = None,
    prior: a.Prior = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    weights: a.Weights = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    draws: Annotated[int, Option(help="Kept in each chain.")] = 1000,
    chains: int = 4,
    warmup: int = 1000,
    thin: Annotated[
        int | None,
        Option(help="Sweeps for each kept draw. By default, as many as the chains need to mix."),
    ] = None,
    allocations: Annotated[
        bool, Option("--allocations", help="Keep each observation's component.")
    ] = False,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Sample a mixture's posterior by Gibbs, and summarise it after relabelling."""
    with command("sample", [data], as_json, report, output, overwrite=overwrite) as run:
        lengths: dict[str, Any] = {"draws": draws, "chains": chains, "warmup": warmup, "thin": thin}
        tree = unswitch.sample(
            data,
            k,
            a.family_of(family, shared_variance, covariance),
            a.pairs(prior),
            allocations=allocations,
            rng=run.seed(seed),
            **lengths,
            **a.reading(columns, x, decimal, encoding, weights),
        )
        run.settings |= lengths | {"thin": tree.attrs["thin"]}
        result = unswitch.relabel(tree)
        if output:
            from unswitch.draws.writing import write_draws

            write_draws(tree, output)
        run.show(result)
