"""Write an aligned table in the likeness of the file that it came from."""

from __future__ import annotations

import pandas as pd

from unswitch.core.files import PathLike, write_csv
from unswitch.draws.sheets import read_sheet


def write_like(
    source: PathLike,
    aligned: pd.DataFrame,
    path: PathLike,
    decimal: str | None,
    encoding: str | None,
) -> None:
    """Every cell that was not aligned stays as it was typed, if the columns are the same."""
    sheet = read_sheet(source, decimal, encoding)
    if aligned.columns.equals(sheet.table.columns):
        sheet.write(path, aligned.set_axis(sheet.table.index))
    else:
        names = {} if sheet.row_names is None else {"": sheet.row_names}
        write_csv(pd.concat([pd.DataFrame(names), aligned.reset_index(drop=True)], axis=1), path)
