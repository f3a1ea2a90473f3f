"""What either way of aligning finds."""

from __future__ import annotations

from typing import NamedTuple

from unswitch.core.errors import Array
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Symmetry


class Outcome(NamedTuple):
    """The elements and scores are the first symmetry's. A slot with no component has -1."""

    values: dict[str, Array]  # every variable, aligned
    symmetries: list[Symmetry]  # on those values
    elements: Elements
    scores: Array  # (R, K)
    margins: Array  # (R), NaN for an estimate that was left as it was
    listed: int  # the slots that stand for a component of the reference or the catalogue
