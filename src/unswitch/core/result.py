"""What every result can do: print in a terminal or a notebook, and become plain data."""

from __future__ import annotations

import html
import math
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

PRINTED_ROWS = 60


def number(value: Any) -> str:
    """A cell of a table, with four significant digits or two decimals, whichever is more."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:.2f}" if 100 <= abs(float(value)) < 1e13 else f"{value:#.4g}"


def formatted(table: pd.DataFrame, rows: int) -> pd.DataFrame:
    """The first rows of a table as text."""
    shown = table.head(rows).astype(object).map(number)
    for column in table.columns.intersection(["ess_bulk", "ess_tail"]):
        shown[column] = table[column].head(rows).map(lambda v: f"{v:.0f}".replace("nan", "-"))
    return shown


def plain(value: Any) -> Any:
    """`value` as lists, dicts and scalars that strict JSON can hold. NaN and inf become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


class Result:
    """A verdict in words, tables, a figure and the settings behind them."""

    def statements(self) -> list[str]:
        """What the result says, with the verdict first."""
        raise NotImplementedError

    def summary(self) -> pd.DataFrame:
        """The main table."""
        raise NotImplementedError

    def plot(self) -> Figure:
        """The main figure."""
        raise NotImplementedError

    def figures(self) -> dict[str, Figure]:
        """Every figure by its title."""
        return {"Figure": self.plot()}

    def facts(self) -> dict[str, Any]:
        """The headline values, for programs."""
        return {}

    def settings(self) -> dict[str, Any]:
        return {}

    def tables(self, rows: int | None = None) -> dict[str, pd.DataFrame]:
        """Every table by its title. A table that is costly may stop a little after `rows`."""
        return {"Summary": self.summary()}

    def to_dict(self) -> dict[str, Any]:
        """Everything but the figure, ready for JSON."""
        tables = {
            title.lower().replace(" ", "_"): table.reset_index().to_dict("records")
            for title, table in self.tables().items()
        }
        return plain(
            self.facts() | {"messages": self.statements(), "settings": self.settings()} | tables
        )

    def __repr__(self) -> str:
        parts = [
            "\n".join(textwrap.fill(s, 100, subsequent_indent="  ") for s in self.statements())
        ]
        for title, table in self.tables(PRINTED_ROWS).items():
            more = f"\n(the first {PRINTED_ROWS} rows)" if len(table) > PRINTED_ROWS else ""
            parts.append(f"{title}\n{formatted(table, PRINTED_ROWS).to_string()}{more}")
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        verdict, *rest = map(html.escape, self.statements())
        parts = [f"<p><strong>{verdict}</strong></p>", *(f"<p>{line}</p>" for line in rest)]
        for title, table in self.tables(PRINTED_ROWS).items():
            more = f" (the first {PRINTED_ROWS} rows)" if len(table) > PRINTED_ROWS else ""
            parts += [
                f"<p><em>{html.escape(title)}{more}</em></p>",
                formatted(table, PRINTED_ROWS).to_html(),
            ]
        return "\n".join(parts)
