"""`unswitch partition`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unswitch.cli import arguments as a
from unswitch.cli.output import command


def partition(
    files: Annotated[list[Path], Argument(help="Draws that hold each observation's label.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write each observation's cluster and certainty, as .csv."),
    ] = None,
    loss: Annotated[str, Option(help="vi (the variation of information) or binder.")] = "vi",
    variable: Annotated[
        str | None, Option(metavar="NAME", help="The variable of labels, if that is in doubt.")
    ] = None,
    max_clusters: Annotated[
        int | None, Option(min=1, help="A cap on the number of clusters.")
    ] = None,
    chains: a.Chains = None,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Find the one clustering of the observations that best sums up MCMC draws."""
    with command(
        "partition", files, as_json, report, output, overwrite=overwrite, suffixes=(".csv",)
    ) as run:
        from unswitch.clusters import estimate

        result = estimate.partition(
            files,
            loss,
            variable=variable,
            max_clusters=max_clusters,
            chains=chains,
            decimal=decimal,
            encoding=encoding,
            rng=run.seed(seed),
        )
        run.protect(result.paths)
        if output:
            result.save(output)
        run.show(result)
