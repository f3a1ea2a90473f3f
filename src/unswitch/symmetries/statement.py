"""A symmetry in names, as users write it and as it is printed and stored."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from unswitch.core.errors import InputError, unknown
from unswitch.symmetries.actions import Action, Along, Coded, Labels
from unswitch.symmetries.codes import UNCONSTRAINED, Logits, Shares, Sticks

Names = str | Sequence[str]
Axes = Names | Mapping[str, int | str | Sequence[int | str]]


def _mapping(argument: str, value: Any, default: Any) -> dict[str, Any]:
    """A name, a list of names, or a mapping from names, as the last."""
    names = [value] if isinstance(value, str) else [] if value is None else value
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{argument} takes names of variables, as in {{'mu': 0}}, not {value!r}. The number of "
            "components is read from the draws."
        )
    return dict(value) if isinstance(value, Mapping) else dict.fromkeys(names, default)


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


def _whole(argument: str, name: str, value: Any) -> int:
    if not isinstance(value, Integral):
        raise InputError(
            f"Give {argument} as a mapping to a whole number, such as {argument}={{{name!r}: 1}}."
        )
    return int(value)


def _axes(argument: str, name: str, value: Any) -> tuple[int | str, ...] | None:
    if value is None:
        return None
    axes = tuple(a if isinstance(a, str) else _whole(argument, name, a) for a in _several(value))
    if not axes or len(set(axes)) < len(axes):
        raise InputError(f"Give each component axis of {name!r} once, not {value!r}.")
    return axes


def _period(argument: str, name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"The period of {name!r} must be a positive number, not {value!r}.")
    return float(value)


def _form(argument: str, name: str, value: Any) -> str:
    if value not in UNCONSTRAINED:
        raise unknown(f"unconstrained form of {name!r} called", value, UNCONSTRAINED)
    return str(value)


def _positions(argument: str, name: str, value: Any) -> tuple[int, ...]:
    return tuple(sorted({_whole(argument, name, item) for item in _several(value)}))


# Each argument's value for a name that is given alone, and the check of a value.
_ARGUMENTS: dict[str, tuple[Any, Callable[[str, str, Any], Any]]] = {
    "components": (None, _axes),
    "labels": (None, _whole),
    "fixed": (None, _positions),
    "logits": (0, _whole),
    "sticks": (None, lambda *_: None),
    "shares": (None, lambda *_: None),
    "unconstrained": (None, _form),
    "circular": (2 * math.pi, _period),
    "unsigned": (None, lambda *_: None),
}


def _blocks(blocks: Any) -> tuple[tuple[str, ...], ...]:
    rows = [_several(block) for block in _several(blocks)]
    names = [name for row in rows for name in row]
    if (
        len(rows) < 2
        or len({len(row) for row in rows}) > 1
        or not all(isinstance(name, str) for name in names)
        or not 0 < len(set(names)) == len(names)
    ):
        raise InputError(
            "blocks must list each component's own names, as many for each and none twice, as in "
            f"[['K_b', 'f_b'], ['K_c', 'f_c']], not {blocks!r}."
        )
    return tuple(rows)


@dataclass(frozen=True)
class Statement:
    """The arguments of a symmetry. Each but `blocks` is pairs of a name and its value, sorted."""

    components: tuple[tuple[str, tuple[int | str, ...] | None], ...] = ()
    labels: tuple[tuple[str, int], ...] = ()
    blocks: tuple[tuple[str, ...], ...] = ()
    fixed: tuple[tuple[str, tuple[int, ...]], ...] = ()
    logits: tuple[tuple[str, int], ...] = ()
    sticks: tuple[tuple[str, None], ...] = ()
    shares: tuple[tuple[str, None], ...] = ()
    unconstrained: tuple[tuple[str, str], ...] = ()
    circular: tuple[tuple[str, float], ...] = ()
    unsigned: tuple[tuple[str, None], ...] = ()

    @classmethod
    def read(cls, components: Any = None, blocks: Any = None, **others: Any) -> Statement:
        """Check a user's arguments, as far as that needs no draws."""
        fields: dict[str, Any] = {"blocks": _blocks(blocks) if blocks else ()}
        for argument, given in {"components": components, **others}.items():
            default, check = _ARGUMENTS[argument]
            pairs = sorted(_mapping(argument, given, default).items())
            fields[argument] = tuple((name, check(argument, name, value)) for name, value in pairs)
        return cls(**fields)

    @classmethod
    def of(cls, actions: Sequence[Action]) -> Statement:
        """The arguments that would give these actions."""
        given: dict[str, dict[str, Any]] = {argument: {} for argument in _ARGUMENTS}
        columns = []
        for action in sorted(actions, key=lambda action: isinstance(action, Coded)):
            names = [str(entry) for entry in action.site.entries]
            if isinstance(action, Along) and action.site.stacked and action.axes == (0,):
                columns.append(names)
            elif isinstance(action, Along) and not action.axes:
                given["components"] |= dict.fromkeys(names)
            elif isinstance(action, Labels):
                given["labels"] |= dict.fromkeys(names, action.base)
            else:
                names = [str(action.site)]
                own = action.axes if isinstance(action, Along) else (getattr(action, "axis", None),)
                if own != (None,):
                    given["components"][names[0]] = (*given["components"].get(names[0], ()), *own)
            for argument, value in _options(action).items():
                given[argument] |= dict.fromkeys(names, value)
        return cls.read(blocks=list(zip(*columns, strict=True)), **given)

    def arguments(self) -> dict[str, Any]:
        """The arguments that are not empty, in their shortest form."""
        arguments: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            pairs = getattr(self, field.name)
            if field.name == "blocks":
                value: Any = [list(block) for block in pairs]
            elif all(item is None for _, item in pairs):
                value = [name for name, _ in pairs]
            else:
                value = {n: v[0] if isinstance(v, tuple) and len(v) == 1 else v for n, v in pairs}
            if value:
                arguments[field.name] = value
        return arguments


def _options(action: Action) -> dict[str, Any]:
    """The arguments beside its axes that an action needs, each with its value."""
    options: dict[str, Any] = {}
    if isinstance(action, Along | Labels) and action.fixed:
        options["fixed"] = action.fixed
    if isinstance(action, Along) and action.period is not None:
        options["circular"] = action.period
    if isinstance(action, Along) and not action.signed:
        options["unsigned"] = None
    if isinstance(action, Logits):
        options["logits"] = action.reference
    options |= {n: None for n, c in (("sticks", Sticks), ("shares", Shares)) if type(action) is c}
    for form, kind in UNCONSTRAINED.items():
        if type(action) is kind:
            options["unconstrained"] = form
    return options


def as_arguments(statement: Statement) -> str:
    """The statement as it is typed in a call."""
    return ", ".join(
        repr(value) if name == "components" else f"{name}={value!r}"
        for name, value in statement.arguments().items()
    )
