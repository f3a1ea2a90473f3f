"""`unswitch align`."""

from pathlib import Path
from typing import Annotated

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
            help="A one-row table, or values such as mean=[0,5]. By default, each other.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the aligned table as .csv.")
    ] = None,
    components: a.Components = None,
    logits: a.Logits = None,
    sticks: a.Sticks = None,
    decimal: a.Decimal = None,
    as_json: a.Json = False,
    report: a.Report = None,
) -> None:
    """Put the components of estimates made elsewhere in one order."""
    given = to is not None and "=" in to and not Path(to).exists()
    with command("align", [table, None if given else to], as_json, report, output) as run:
        from unswitch.core.files import write_csv
        from unswitch.draws.writing import is_csv
        from unswitch.runs.alignment import alignment

        if output and not is_csv(output):
            raise unswitch.InputError(f"The aligned table is written as CSV. End {output} in .csv.")
        result = alignment(
            table,
            a.pairs([to]) if to and given else to,
            a.pairs(components),
            sticks=a.names(sticks),
            logits=a.pairs(logits, 0),
            decimal=decimal,
        )
        if output:
            write_csv(result.estimates, output)
        run.show(result)
