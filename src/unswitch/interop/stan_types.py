"""The constraints that a Stan program declares on its parameters.

CmdStan gives up a whole batch if one draw breaks a constraint by more than 1e-8, and its own saved
draws are rounded further than that. So draws are put back on their constraints before they are
sent, and those that are far from them are not sent at all.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from unswitch.core.errors import Array

_ROUNDED = 1e-3  # a draw this near an equality constraint missed it by rounding alone
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"', re.DOTALL)
_DECLARATION = re.compile(r"\s*(?:array\s*\[.*?\]\s*(?=[a-z]))?(\w+)\s*(?:<(.*)>)?", re.DOTALL)
_BRACKETED = re.compile(r"\[[^\[\]]*\]|<.*>", re.DOTALL)


class Declaration(NamedTuple):
    """A type such as "simplex", and those bounds that are numbers or names of data."""

    type: str = "real"
    lower: float | Array = -np.inf
    upper: float | Array = np.inf

    def repair(self, values: Array) -> tuple[Array, Array]:
        """The draws (m, ...) with their rounding undone, and which of them obey the constraint."""
        with np.errstate(all="ignore"):
            repaired = self._nearest(values)
            scale = 1 + np.abs(values)
            valid = (np.abs(repaired - values) <= _ROUNDED * scale) & self._inequalities(repaired)
        return repaired, valid.reshape(len(values), -1).all(axis=1)

    def _nearest(self, values: Array) -> Array:
        match self.type:
            case "simplex" | "row_stochastic_matrix":
                return values / values.sum(axis=-1, keepdims=True)
            case "column_stochastic_matrix":
                return values / values.sum(axis=-2, keepdims=True)
            case "sum_to_zero_vector":
                return values - values.mean(axis=-1, keepdims=True)
            case "sum_to_zero_matrix":
                centred = values - values.mean(axis=-1, keepdims=True)
                return centred - centred.mean(axis=-2, keepdims=True)
            case "unit_vector":
                return values / np.linalg.norm(values, axis=-1, keepdims=True)
            case "cholesky_factor_corr":
                return np.tril(values) / np.linalg.norm(np.tril(values), axis=-1, keepdims=True)
            case "cholesky_factor_cov":
                return np.tril(values)
            case "cov_matrix" | "corr_matrix":
                return (values + values.swapaxes(-1, -2)) / 2
        return values

    def _inequalities(self, values: Array) -> Array:
        holds = np.isfinite(values) & (values >= self.lower) & (values <= self.upper)
        if self.type == "simplex" or self.type.endswith("stochastic_matrix"):
            return holds & (values >= 0)
        if self.type.endswith("ordered"):
            least = 0 if self.type == "positive_ordered" else -np.inf
            return holds & (np.diff(values, prepend=least) > 0)
        if self.type.startswith("cholesky_factor"):
            return holds & (np.diagonal(values, 0, -2, -1) > 0)[..., None, :]
        if self.type in ("cov_matrix", "corr_matrix"):
            return holds & (np.linalg.eigvalsh(np.nan_to_num(values)) > 0)[..., None]
        return holds


def block(program: str, name: str) -> str:
    """The code of one block of a Stan program, without comments; "" if it has none."""
    code = _NOT_CODE.sub(" ", program)
    words = r"\s+".join(name.split())
    start = re.search(rf"(?:^|\}})\s*{words}\s*\{{", code)
    if start is None:
        return ""
    depth = 1
    for brace in re.finditer(r"[{}]", code[start.end() :]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return code[start.end() : start.end() + brace.start()]
    return ""


def declarations(program: str, data: Mapping[str, object]) -> dict[str, Declaration]:
    """The parameters' constraints, by name."""
    found: dict[str, Declaration] = {}
    for statement in block(program, "parameters").split(";"):
        if (declared := _DECLARATION.match(statement)) is None:
            continue
        bounds = {}
        for side, text in re.findall(r"(lower|upper)\s*=\s*([^,]+?)\s*(?:,|$)", declared[2] or ""):
            if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) or text in data:
                bounds[side] = np.asarray(data.get(text, text), np.float64)
        names = statement[declared.end() :]
        while _BRACKETED.search(names):
            names = _BRACKETED.sub(" ", names)
        found |= dict.fromkeys(re.findall(r"\w+", names), Declaration(declared[1], **bounds))
    return found
