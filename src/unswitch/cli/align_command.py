"""`unswitch align`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command


def align(
    table: Annotated[
        Path,
        Argument(
            help="A CSV file with a row for each replicate, and columns such as mean[1] or mean1."
        ),
    ],
    to: Annotated[
        str | None,
        Option(
            metavar="REFERENCE",
            help="A one-row table, or values such as mean=[0,5]. By default, each other. If it is "
            "a table of several rows, both files have a column for each component.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the aligned table as .csv.")
    ] = None,
    components: a.Components = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="NAME:BASE", help="A variable of labels, and the first component's label."),
    ] = None,
    logits: a.Logits = None,
    sticks: a.Sticks = None,
    metric: Annotated[str | None, Option(help="scaled, raw or cosine.")] = None,
    least_score: Annotated[
        float | None, Option(help="Leave components unmatched below this score.")
    ] = None,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Put the components of estimates made elsewhere in one order."""
    given = to is not None and "=" in to and not Path(to).exists()
    inputs, suffixes = [table, None if given else to], (".csv", ".csv.gz")
    with command(
        "align", inputs, as_json, report, output, overwrite=overwrite, suffixes=suffixes
    ) as run:
        from unswitch.runs.estimates.tables import write_like

        distance: Any = metric
        result = unswitch.alignment(
            table,
            a.pairs([to]) if to and given else to,
            components=a.pairs(components),
            labels=a.pairs(labels),
            sticks=a.names(sticks),
            logits=a.pairs(logits, 0),
            metric=distance,
            least_score=least_score,
            decimal=decimal,
            encoding=encoding,
        )
        if output:
            write_like(table, result.estimates, output, decimal, encoding)
        run.show(result)
