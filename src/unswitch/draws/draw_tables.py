"""Tables with a row for each draw: their chains, and the columns that are a sampler's own."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from unswitch.core.errors import InputError, UnswitchWarning, gigabytes_limit, listing
from unswitch.draws.columns import Chain, FrameRows, split_name
from unswitch.draws.numerals import is_word, numbers_of, place

_CHAIN_COLUMNS = (".chain", "chain", "chain__", "chains", "replicate_id", "walker")
_ITERATION_COLUMNS = (".iteration", "iteration", "iter", "iter__", "draw", ".draw", "draw__")
_SIDE_BY_SIDE = re.compile(r"chain[.:_ ]?(\d+)[.:_ ](.+)", re.IGNORECASE)
_FEWEST_COUNTED = 10  # in fewer rows, a parameter that takes whole values may rise by chance


class _Program(NamedTuple):
    """Columns that only one program writes together, its log density, and its other statistics."""

    signature: frozenset[str]
    log_density: str
    statistics: str  # a pattern


_TURING = (
    r"n_steps|is_accept|accept(ed|ance_rate)|log_density|(max_)?hamiltonian_energy(_error)?"
    r"|tree_depth|numerical_error|(nom_)?step_size|is_adapt|log(prior|likelihood|joint|evidence)"
)
_PROGRAMS = (
    _Program(frozenset({"logjoint"}), "logjoint", f"lp|{_TURING}"),  # Turing
    _Program(frozenset({"lp", "acceptance_rate"}), "lp", _TURING),  # Turing before 0.40
    _Program(frozenset({"lp", "step_size"}), "lp", _TURING),
    _Program(frozenset({"lp", "loglikelihood"}), "lp", _TURING),
    _Program(frozenset({"sample", "posterior"}), "posterior", "likelihood|prior"),  # BEAST 2
    _Program(frozenset({"state", "posterior"}), "posterior", "likelihood|prior"),  # BEAST 1
    _Program(frozenset({"state", "joint"}), "joint", "likelihood|prior"),
    _Program(frozenset({"iteration", "posterior"}), "posterior", "likelihood|prior"),  # RevBayes
    _Program(frozenset({"gen", "lnl"}), "", "lnl|lnpr"),  # MrBayes
    _Program(frozenset({"weight", "minuslogpost"}), "", r"minuslog(post|prior).*|chi2.*"),  # Cobaya
)


def _mark_statistics(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a sampler's own columns named as Stan names its own."""
    lower = {column.lower() for column in table.columns}
    program = next((p for p in _PROGRAMS if p.signature <= lower), None)
    if program is None:
        return table

    def marked(column: str) -> str:
        if column.lower() == program.log_density:
            return "lp__"
        own = re.fullmatch(program.statistics, column.lower())
        return ("sampler_lp__" if column == "lp" else f"{column}__") if own else column

    return table.rename(columns=marked)


def _equally_weighted(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Cobaya writes a state once, with the number of steps that the chain stayed there."""
    if ".log_weight" in table and table[".log_weight"].nunique() > 1:
        raise InputError(f"{name} holds weighted draws (.log_weight). Resample them first.")
    if "minuslogpost__" not in table or "weight" not in table:
        return table.drop(columns=".log_weight") if ".log_weight" in table else table
    stays = numbers_of(table["weight"], name)
    if not np.all((stays >= 0) & (stays == np.round(stays))):
        raise InputError(
            f"{name} holds weighted draws, whose weights are not whole numbers. Resample them "
            "to equal weights first."
        )
    gigabytes_limit(f"The draws of {name}", 8 * stays.sum() * table.shape[1], "Thin them first.")
    table = table.assign(lp__=-numbers_of(table["minuslogpost__"], name))
    rows = np.repeat(np.arange(len(table)), stays.astype(np.int64))
    return table.drop(columns=["weight", "minuslogpost__"]).iloc[rows]


def _one_under_another(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Chains that stand side by side, as chain1.mu.1. and chain2.mu.1., with a chain column."""
    chains: dict[int, dict[str, str]] = {}
    for column in table.columns:
        if found := _SIDE_BY_SIDE.fullmatch(column):
            chains.setdefault(int(found[1]), {})[column] = found[2]
    if not chains:
        return table
    shared = [column for column in table.columns if not _SIDE_BY_SIDE.fullmatch(column)]
    if len({frozenset(own.values()) for own in chains.values()}) > 1 or any(
        column.lower() not in _ITERATION_COLUMNS and not _is_counter(table[column])
        for column in shared
    ):
        raise InputError(
            f"{name} seems to hold chains side by side, but not every column is in every chain. "
            "Give each chain the same columns, and no others."
        )
    return pd.concat(
        table[[*shared, *own]].rename(columns=own).assign(chain=chain)
        for chain, own in chains.items()
    )


def _is_counter(column: pd.Series) -> bool:
    """Whether a column counts up in equal steps, from the start again for each chain."""
    if column.dtype.kind not in "fiu" or len(column) < _FEWEST_COUNTED:
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    if values[0] % 1 or not values[2] > values[1] > values[0]:
        return False
    steps = np.diff(values[1:])  # some programs keep step 1, and then every hundredth
    restarts = values[2:] <= values[1]
    return bool(steps[0] % 1 == 0 and np.all((steps == steps[0]) | restarts)) and (
        _FEWEST_COUNTED * restarts.sum() <= 2 * len(values)
    )


def _without_words(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The table without columns that hold no number at all, such as remarks or a model's name."""
    text = table.select_dtypes(exclude=["number", "bool"])
    words = [
        column
        for column, cells in text.items()
        if not split_name(column)[1]
        and all(isinstance(cell, str) and is_word(cell) for cell in cells.dropna().unique())
    ]
    if words:
        message = f"{name}: left out {listing(map(repr, words))}, which holds words, not draws."
        warnings.warn(message, UnswitchWarning, stacklevel=2)
    return table.drop(columns=words)


def _looks_like_draws(columns: list[str]) -> bool:
    stems = Counter(re.sub(r"\d+", "#", column) for column in columns)
    indexed = any(split_name(column)[1] or column.endswith("__") for column in columns)
    return indexed or max(stems.values(), default=0) > 1 or "deviance" in columns


def table_chains(
    table: pd.DataFrame, name: str, label: int = 1, count: int | None = None
) -> list[Chain]:
    """The chains in a table. Without a chain column, `count` of them follow one another."""
    table = _equally_weighted(_mark_statistics(_one_under_another(table, name)), name)
    lower = {column.lower(): column for column in table.columns}
    chain_columns = [lower[c] for c in _CHAIN_COLUMNS if c in lower]
    counters = [lower[c] for c in _ITERATION_COLUMNS if c in lower]
    # Other names for the row or the step, such as X, Sample or Gen, are known by their values.
    unnamed = [
        column
        for column in table.columns
        if column not in chain_columns + counters
        and not (split_name(column)[1] or column.endswith("__"))
        and _is_counter(table[column])
    ]
    stepped = [column for column in unnamed if column.lower() in ("sample", "state", "gen", "step")]
    if not (count or chain_columns or counters or stepped or _looks_like_draws(list(lower))):
        raise InputError(
            f"{name} looks like data, not draws: it has no chain or iteration column and no names "
            f"such as mu[1] (its columns: {listing(table.columns)}). Leave it out, or if it does "
            "hold draws, give chains=1."
        )
    for column in chain_columns + counters:
        if (missing := table[column].isna()).any():
            raise InputError(f"{place(table[column], int(missing.argmax()), name)} is empty.")
    if chain_columns:
        groups = table.groupby(chain_columns[0], observed=True).indices
    elif len(table) % (count or 1):
        raise InputError(f"{name} has {len(table)} rows, which are not {count} equal chains.")
    else:
        groups = dict(enumerate(np.split(np.arange(len(table)), count or 1), label))
    counter = next(iter(counters + stepped), None)
    steps = None if counter is None else numbers_of(table[counter], name)
    values = _without_words(table.drop(columns=chain_columns + counters + unnamed), name)
    chains = []
    for chain, rows in groups.items():
        source, iterations = f"chain {chain} of {name}" if len(groups) > 1 else name, None
        if steps is not None:
            rows = rows[steps[rows].argsort(kind="stable")]
            iterations = table[counter].to_numpy()[rows]
            if (repeats := iterations[1:] == iterations[:-1]).any():
                raise InputError(
                    f"{source} has iteration {iterations[1:][repeats][0]} twice. Give one row for "
                    "each draw, with a chain column or the number of chains as chains=N."
                )
        chains.append(Chain(chain, source, FrameRows(values.iloc[rows], source), iterations))
    return chains
