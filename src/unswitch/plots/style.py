"""One look for every figure, and one colour for each component throughout."""

from __future__ import annotations

import functools
import io
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

P = ParamSpec("P")

GREY = "#6b6b6b"
_UNNAMED = "#e4e4e4"
# Okabe and Ito's colours, which readers with colour blindness can tell apart, and then more.
_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
    "#000000",
    "#bbbbbb",
    "#7f3c8d",
    "#80ba5a",
    "#f2d600",
    "#a0522d",
    "#ff9da7",
    "#117733",
    "#aec7e8",
    "#e73f74",
    "#5d4037",
    "#b39ddb",
    "#004d4d",
    "#ffcc99",
    "#8b0000",
    "#a6f0c6",
    "#4b4bff",
    "#5c6b73",
    "#d100d1",
    "#4d5200",
)
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
}


class NotebookFigure(Figure):
    """A figure that shows in a notebook even though pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def colour(component: int) -> str:
    """The colour of a component, whatever their number. The first 30 all differ."""
    return _COLOURS[component % len(_COLOURS)]


def colours(names: Sequence[object]) -> list[str]:
    """Each component's colour. Those whose name is None share one pale grey."""
    return [_UNNAMED if name is None else colour(k) for k, name in enumerate(names)]


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw under the house style, and leave the caller's settings alone."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return wrapper


def canvas(
    rows: int, columns: int, size: tuple[float, float] = (3.2, 2.4), **options: Any
) -> tuple[Figure, Any]:
    """A figure with axes (rows, columns). If the caller uses pyplot, `plt.show()` shows it."""
    pyplot = None if "ipykernel" in sys.modules else sys.modules.get("matplotlib.pyplot")
    shown = pyplot is not None and pyplot.get_backend().lower() != "agg"
    make = pyplot.figure if pyplot and shown else NotebookFigure
    figure = make(figsize=(size[0] * columns + 0.8, size[1] * rows + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def legend(figure: Figure, names: Sequence[Any], title: str = "component") -> None:
    """Name the colours, unless there are so many that they repeat. None is left out."""
    shown = [k for k, name in enumerate(names) if name is not None]
    if len(names) > 1 and shown and shown[-1] < len(_COLOURS):
        handles = [Line2D([], [], color=colour(k), linewidth=3) for k in shown]
        labels = [str(names[k]).lstrip("_") for k in shown]
        inches = 0.5 + 0.08 * max(map(len, labels))  # that an entry takes
        rows = -(-len(shown) // max(int(figure.get_figwidth() / inches), 1))
        figure.legend(
            handles,
            labels,
            title=title,
            loc="outside lower center",
            ncols=-(-len(shown) // rows),
            handlelength=1.2,
            columnspacing=1.2,
        )


def limits(values: Any) -> tuple[float, float]:
    """A range that shows all but the farthest values."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = np.quantile(finite, [0.003, 0.997]) if finite.size else (0.0, 1.0)
    margin = 0.08 * (high - low) or 0.5
    return low - margin, high + margin


def shortened(name: object) -> str:
    """A name that fits beside an axis."""
    text = str(name)
    return text if len(text) < 22 else f"{text[:10]}…{text[-10:]}"
