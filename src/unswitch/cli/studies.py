"""`unswitch study` and `bootstrap`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command, say


def _executor(address: str | None) -> Any:
    """A context that gives a Dask client, or None."""
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client

        return Client(address, timeout=10)
    except ImportError:
        raise unswitch.InputError(
            "--scheduler needs Dask. Install unswitch with its 'dask' extra."
        ) from None
    except (OSError, ValueError) as error:
        raise unswitch.InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None


def study(
    design: Annotated[
        Path, Argument(help="A TOML file with n, replicates, schemes, seed and [truth].")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Write every replicate to NAME.nc and the summary to NAME.csv."
        ),
    ] = None,
    checkpoints: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="Keep finished work here. By default a folder beside the output, or the design, "
            "until the run ends.",
        ),
    ] = None,
    scheduler: a.Scheduler = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Run a simulation study. Run it again to resume after an interruption."""
    output = output and (output if output.suffix else output.with_suffix(".nc"))
    with command(
        "study", [design], as_json, report, output, overwrite=overwrite, suffixes=(".nc", ".csv")
    ) as run:
        from unswitch.studies.checkpoints import discard, stored_seed
        from unswitch.studies.design import read_design

        arguments = read_design(design, encoding)
        paths = [output] if output else []
        if output:  # the file of the other kind goes beside it
            paths.append(output.with_suffix(".csv" if output.suffix.lower() == ".nc" else ".nc"))
        run.protect([design, arguments.get("x")], more_outputs=paths)
        folder = checkpoints or Path(f"{output or design}.checkpoints")
        seed = next(
            (s for s in (seed, arguments.pop("rng"), stored_seed(folder)) if s is not None), None
        )
        with _executor(scheduler) as executor:
            result = unswitch.study(
                **arguments, checkpoints=folder, executor=executor, rng=run.seed(seed)
            )
        for path in paths:
            result.save(path)
            if path != output:
                say(f"Wrote {path}.")
        run.show(result)
        if checkpoints is None:
            discard(folder)


def bootstrap(
    data: a.Data,
    k: a.K,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write every replicate as .nc, or the summary as .csv."),
    ] = None,
    family: a.Family = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    weights: a.Weights = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    replicates: int = 1000,
    kind: Annotated[str, Option(help="nonparametric or parametric.")] = "nonparametric",
    schemes: a.Schemes = None,
    level: Annotated[float, Option(help="The intervals' level.")] = 0.95,
    scheduler: a.Scheduler = None,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit a mixture, and bootstrap it with risk-based labels."""
    with command("bootstrap", [data], as_json, report, output, overwrite=overwrite) as run:
        rng = run.seed(seed)
        fitted = unswitch.fit(
            data,
            k,
            a.family_of(family, shared_variance, covariance),
            rng=rng,
            **a.reading(columns, x, decimal, encoding, weights),
        )
        with _executor(scheduler) as executor:
            result = unswitch.bootstrap(
                fitted,
                replicates,
                a.names(schemes) or "risk",
                kind=kind,
                level=level,
                executor=executor,
                rng=rng,
            )
        if output:
            result.save(output)
        run.show(result)
