"""CmdStan's CSV output."""

from __future__ import annotations

import math
import re

from unswitch.core.errors import InputError
from unswitch.draws.columns import Chain
from unswitch.draws.tables import parse_lines

_SETTING = re.compile(r'"?#\s*(\w+)\s*=\s*([^\s,;"]+)')


def settings_of(lines: list[str]) -> dict[str, str]:
    """The first value of each setting in the comments. Empty for a file that is not Stan's."""
    settings: dict[str, str] = {}
    for line in lines:
        if found := _SETTING.match(line):
            settings.setdefault(found[1], found[2])
    return settings if {"stan_version_major", "num_samples"} & set(settings) else {}


def read_chain(lines: list[str], name: str, label: int, notes: list[str]) -> Chain:
    """One chain, with its warm-up rows set apart."""
    settings = settings_of(lines)
    if settings.get("method", "sample") != "sample":
        raise InputError(
            f"{name} is the output of Stan's {settings['method']} method. Give MCMC draws, "
            "from its sample method."
        )
    try:
        thin = max(int(settings.get("thin", 1)), 1)
        saved = settings.get("save_warmup", "0").lower() in ("1", "true")
        warmup = (
            math.ceil(int(settings.get("num_warmup", settings.get("warmup", 0))) / thin) * saved
        )
        planned = math.ceil(int(settings.get("num_samples", 0)) / thin)
    except ValueError as error:
        raise InputError(f"{name}: a setting in its comments is damaged ({error}).") from None
    if settings.get("algorithm") == "fixed_param":
        warmup = 0

    # Stan ends every row with a line end, so a last row without one may have lost digits.
    table = parse_lines(lines[:-1], name).table
    ended = [n for n, line in enumerate(lines, 1) if line.startswith("# Adaptation terminated")]
    if ended:
        warmup = int((table.index < ended[0]).sum())
    draws = table.iloc[warmup:]
    if 0 < len(draws) < planned:
        notes.append(f"{name} was cut short: it has {len(draws)} whole draws of {planned}.")
    attrs = {f"stan_{key.removeprefix('stan_')}": value for key, value in settings.items()}
    return Chain(label, name, draws, warmup=table.iloc[:warmup], attrs=attrs)
