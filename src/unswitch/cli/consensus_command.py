"""`unswitch consensus`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unswitch
from unswitch.cli import arguments as a
from unswitch.cli.output import command, say

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_PRINT_DPI = 300


def consensus(
    runs: Annotated[
        list[Path],
        Argument(
            help="A folder of runs, or their files: from ADMIXTURE, fastStructure, STRUCTURE or "
            "CLUMPP, tables of labels or topics, or pong's file map."
        ),
    ],
    populations: Annotated[
        Path | None, Option(metavar="FILE", help="Each row's population, one label a line.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="Write the aligned runs and mode means."),
    ] = None,
    figure: Annotated[
        Path | None, Option(metavar="FILE", help="Write the figure as .png, .pdf or .svg.")
    ] = None,
    modes: Annotated[int, Option(min=1, help="The most modes that --figure shows at one K.")] = 3,
    threshold: Annotated[
        float | None,
        Option(help="Cut the tree of runs at this distance. By default the modes are found."),
    ] = None,
    kind: Annotated[
        str | None,
        Option(help="What tables hold: memberships, labels, profiles, loadings or centres."),
    ] = None,
    axis: Annotated[
        int | None, Option(help="0 if a table has a row for each component, 1 if a column.")
    ] = None,
    decimal: a.Decimal = None,
    encoding: a.Encoding = None,
    as_json: a.Json = False,
    report: a.Report = None,
    overwrite: a.Overwrite = False,
) -> None:
    """Line up repeated runs, find their modes, and link them across K."""
    inputs = [*runs, populations]
    with command("consensus", inputs, as_json, report, overwrite=overwrite) as run:
        from unswitch.core.files import replacing
        from unswitch.runs.ensemble.writing import check_folder

        if figure and figure.suffix.lower() not in _FIGURE_SUFFIXES:
            raise unswitch.InputError(f"End the name of {figure} in .png, .pdf or .svg.")
        if output:
            check_folder(output)
        figures = [figure] if figure else []
        run.protect(inputs, figures)
        stated: Any = kind
        result = unswitch.consensus(
            runs,
            populations=populations,
            kind=stated,
            axis=axis,
            threshold=threshold,
            decimal=decimal,
            encoding=encoding,
            progress=None,
        )
        run.protect(result.inputs, figures)
        if output:
            result.write(output, overwrite=overwrite)
            say(f"Wrote {output}.")
        if figure:
            with replacing(figure) as temporary:
                result.plot(modes).savefig(temporary, dpi=_PRINT_DPI)
            say(f"Wrote {figure}.")
        run.show(result)
