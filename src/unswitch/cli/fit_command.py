"""`unswitch fit`."""

from typing import Annotated, Any

from typer import Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command


def fit(
    data: a.Data,
    k: Annotated[
        str, Option("-k", help="The number of components, or a range such as 1-9 to compare.")
    ],
    family: a.Family = None,
    columns: a.Columns = None,
    x: a.Covariates = None,
    weights: a.Weights = None,
    shared_variance: a.SharedVariance = False,
    covariance: a.Covariance = None,
    starts: Annotated[
        int | None, Option(help="EM's starts. By default, many where they are cheap.")
    ] = None,
    information: Annotated[
        str | None,
        Option(help="Standard errors from the observed (default) or the expected information."),
    ] = None,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    seed: a.Seed = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Fit a mixture by EM, with standard errors, or compare a range of K by BIC."""
    with command("fit", [data], as_json, report, overwrite=overwrite) as run:
        ks, reading = a.components_range(k), a.reading(columns, x, decimal, encoding, weights)
        if len(ks) == 1:
            chosen = a.family_of(family, shared_variance, covariance)
            options: dict[str, Any] = {"starts": starts, "information": information or "observed"}
            run.show(unswitch.fit(data, ks[0], chosen, rng=run.seed(seed), **options, **reading))
            return
        from unswitch.mixtures.table import fit_table

        if starts is not None or information is not None:
            raise unswitch.InputError("--starts and --information go with one K, not a range.")
        if shared_variance and covariance:
            raise unswitch.InputError("Give --shared-variance or --covariance, not both.")
        forms = a.names([covariance]) if covariance else "shared" if shared_variance else None
        run.show(fit_table(data, ks, family, covariance=forms, rng=run.seed(seed), **reading))
