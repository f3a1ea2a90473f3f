"""A compiled CmdStan model, whose executable evaluates a file of many draws in one run."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from unswitch.core.errors import Array, InputError
from unswitch.interop.density import (
    DOUBLE_ROUNDING,
    LogDensity,
    Model,
    Values,
    count,
    require_variables,
    select,
)
from unswitch.interop.stan_types import Declaration, block, declarations

# What CmdStan says of a draw outside the declared constraints, and of one that the model rejects.
_BREAKS_CONSTRAINT = "cannot unconstrain"
_REJECTED = "Error during log_prob calculation"


class CompiledModel(Protocol):
    """What is used of `cmdstanpy.CmdStanModel`."""

    @property
    def exe_file(self) -> str | os.PathLike[str]: ...

    @property
    def stan_file(self) -> str | os.PathLike[str] | None: ...

    def src_info(self) -> dict[str, dict[str, dict[str, object]]]: ...


def stan_model(
    model: CompiledModel, data: Mapping[str, object] | str | os.PathLike[str] | None = None
) -> Model:
    """A Stan model with its data, for `model=` in `relabel` and `evidence_from_draws`.

    Parameters
    ----------
    model
        A `cmdstanpy.CmdStanModel`, made from its `stan_file`, with CmdStan 2.31 or later.
    data
        As given to `model.sample`: a dict, or the path of a data file.

    Returns
    -------
    Model
        Its generated quantities can be computed again. Its transformed parameters cannot, for
        CmdStan does not write them; they follow the parameters by inference.

    Examples
    --------
    >>> import cmdstanpy, unswitch as us  # doctest: +SKIP
    >>> compiled = cmdstanpy.CmdStanModel(stan_file="mixture.stan")  # doctest: +SKIP
    >>> us.relabel("output/*.csv", model=us.stan_model(compiled, "data.json"))  # doctest: +SKIP
    """
    if not getattr(model, "exe_file", None) or not getattr(model, "stan_file", None):
        raise InputError(
            "stan_model takes a compiled model that knows its source: "
            "cmdstanpy.CmdStanModel(stan_file=...)."
        )
    if not (data is None or isinstance(data, Mapping) or os.path.isfile(str(data))):
        raise InputError(f"data must be a dict, or the path of a data file, not {data!r:.80}.")
    return StanModel(model, {} if data is None else data)


class _Run(NamedTuple):
    table: pd.DataFrame  # a row for each draw that CmdStan got through
    failure: str | None  # its messages, if it stopped


class StanModel:
    """Stan adds prior and likelihood into one number, and drops constants from `~` statements."""

    separates_prior = False
    knows_support = True
    rounding = DOUBLE_ROUNDING

    def __init__(
        self, model: CompiledModel, data: Mapping[str, object] | str | os.PathLike[str]
    ) -> None:
        self._executable, self._data = os.fspath(model.exe_file), data
        self._program = Path(model.stan_file or "").read_text("utf-8")
        self._variables = model.src_info()
        self._parameters = list(self._variables["parameters"])
        self._declared = declarations(self._program, data if isinstance(data, Mapping) else {})

    def free_variables(self, values: Values) -> list[str]:
        # Parameters of size zero, which programs use as options, are in no draws.
        names = [name for name in self._parameters if name in values]
        first = self._repaired(select({name: values[name] for name in names}, [0]))[0]
        if not names or (failure := self._run("log_prob", first).failure):
            require_variables(dict.fromkeys(self._parameters), values)
            raise _refusal(failure or "")
        return names

    def log_density(self, values: Values) -> LogDensity:
        repaired, valid = self._repaired(values)
        logs = np.full(count(values), -np.inf)
        pending = [np.flatnonzero(valid)]
        while pending:
            if not len(rows := pending.pop()):
                continue
            table, failure = self._run("log_prob", select(repaired, rows))
            if len(table):
                logs[rows[: len(table)]] = table["lp__"]
            if failure is None:
                continue
            if _REJECTED in failure:  # at the draw after the last one written
                pending.append(rows[len(table) + 1 :])
            elif _BREAKS_CONSTRAINT not in failure:
                raise _refusal(failure)
            elif len(rows) > 1:  # at a draw that it does not name
                pending += np.array_split(rows, 2)
        return LogDensity.of(logs, {})

    def derived(self, values: Values, names: list[str]) -> dict[str, Array]:
        """The generated quantities, but for whole numbers that may have been drawn at random."""
        is_random = "_rng" in block(self._program, "generated quantities")
        wanted = [
            name
            for name, about in self._variables["generated quantities"].items()
            if name in names and about["type"] in (("real",) if is_random else ("real", "int"))
        ]
        if not wanted:
            return {}
        table, failure = self._run("generate_quantities", self._repaired(values)[0])
        if failure is not None:
            raise _refusal(failure)
        found = {}
        for name in wanted:
            if columns := [column for column in table if column.split(".")[0] == name]:
                shape = [int(index) for index in columns[-1].split(".")[1:]]
                found[name] = table[columns].to_numpy().reshape(-1, *shape, order="F")
        return found

    def normalising_problem(self, values: Values) -> str | None:
        if re.search(r"~|_lup[dm]f", block(self._program, "model")):
            return (
                "Stan drops the normalising constants of `~` statements, and the evidence needs "
                "them. Write each as `target += normal_lpdf(...)` and so on."
            )
        return None

    def _repaired(self, values: Values) -> tuple[dict[str, Array], Array]:
        repaired, valid = {}, np.ones(count(values), bool)
        for name, array in values.items():
            repaired[name], obeys = self._declared.get(name, Declaration()).repair(array)
            valid &= obeys
        return repaired, valid

    def _run(self, method: str, values: Values) -> _Run:
        with tempfile.TemporaryDirectory() as folder:
            draws, output = Path(folder, "draws.csv"), Path(folder, "output.csv")
            _write_draws(draws, {name: values[name] for name in self._parameters if name in values})
            if isinstance(self._data, Mapping):
                data = Path(folder, "data.json")
                data.write_text(json.dumps(dict(self._data), default=lambda array: array.tolist()))
            else:
                data = Path(self._data)
            arguments = (
                [f"constrained_params={draws}", "jacobian=0"]
                if method == "log_prob"
                else [f"fitted_params={draws}"]
            )
            command = [self._executable, method, *arguments, "random", "seed=1"]
            command += ["data", f"file={data}", "output", f"file={output}", "sig_figs=17"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            failure = done.stderr if done.returncode else None
            if failure is not None and _REJECTED not in failure:
                return _Run(pd.DataFrame(), failure)
            columns = ["lp__"] if method == "log_prob" else None
            table = pd.read_csv(output, comment="#", usecols=columns, float_precision="round_trip")
            return _Run(table, failure)


def _write_draws(path: Path, values: Values) -> None:
    """As CmdStan writes them: columns such as `mu.2.1`, the first index running fastest."""
    header, columns = ["lp__"], [np.zeros((count(values), 1))]
    for name, array in values.items():
        parts = [""]
        if array.dtype.kind == "c":
            array, parts = np.stack([array.real, array.imag], axis=1), [".real", ".imag"]
        shape = array.shape[len(parts) :]
        header += [
            "".join([name, *(f".{i + 1}" for i in index[::-1]), part])
            for index in np.ndindex(*shape[::-1])
            for part in parts
        ]
        columns.append(array.reshape(len(array), -1, order="F"))
    np.savetxt(path, np.hstack(columns), "%.17g", ",", header=",".join(header), comments="")


def _refusal(messages: str) -> InputError:
    return InputError(
        f"CmdStan cannot evaluate the model at these draws: {' '.join(messages.split())[:400]} "
        "Give the model and the data that the draws came from."
    )
