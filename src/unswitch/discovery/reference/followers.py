"""What follows a match to a reference, among the variables that the reference does not give."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from unswitch.core.errors import AmbiguousError, Array
from unswitch.discovery.inference.account import explain
from unswitch.discovery.inference.following import Part, axes_of
from unswitch.discovery.inference.pilot import as_usual
from unswitch.discovery.inference.questions import as_argument
from unswitch.discovery.inference.rounds import sites_of
from unswitch.discovery.matching import weights_of
from unswitch.discovery.readings import Reading, is_whole, readings
from unswitch.discovery.sample import Sample, Source
from unswitch.draws.containers import Variable
from unswitch.symmetries.actions import Action, Along, Labels
from unswitch.symmetries.binding import dims_of
from unswitch.symmetries.codes import Logits, Shares, sums_to_one
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Symmetry
from unswitch.symmetries.names import marks_of
from unswitch.symmetries.sites import Site

_FEWEST = 4  # estimates, to show how a variable follows


def _in_short(symmetry: Symmetry) -> Symmetry:
    """The same symmetry in the arguments that the command line has, where they can say it."""
    arguments = symmetry.statement.arguments()
    stacks = [a for a in symmetry.actions if isinstance(a, Along) and a.site.stacked]
    if not isinstance(symmetry, Permutation) or not all("{k}" in str(a.site) for a in stacks):
        return symmetry
    arguments.pop("blocks", None)
    arguments["components"] = arguments.get("components", {}) | {str(a.site): 0 for a in stacks}
    if symmetry.k == 2 and "sticks" not in arguments:  # where a share is a stick's fraction
        arguments["sticks"] = arguments.pop("shares", None)
    return Permutation(**arguments)


def _question(
    symmetries: Sequence[Symmetry], site: Site, rivals: Sequence[Sequence[Reading]]
) -> AmbiguousError:
    """`rivals` lists the ways for a site to move, each with a reading for every symmetry."""
    kept = [s.of([a for a in s.actions if a.site != site], s.k) for s in symmetries]
    labelled = any(isinstance(a, Labels) for rival in rivals for own in rival for a in own)
    answers = [
        as_argument(
            [_in_short(s.of([*s.actions, *own], s.k)) for s, own in zip(kept, rival, strict=True)]
        )
        for rival in rivals[:3]
    ]
    return AmbiguousError(
        f"The estimates cannot tell whether or how {str(site)!r} moves with the components. If it "
        f"does, give {' or '.join(answers)}, and add any other variable that does. If not, give "
        f"{as_argument(list(map(_in_short, kept)), no_labels=labelled)}."
    )


def _is_likely(action: Action, values: Array, lacks_weights: bool) -> bool:
    """Whether a reading is worth a question, on its shape alone."""
    if isinstance(action, Along):
        return not action.fixed and (
            not action.site.stacked or marks_of(action.site)[0].isdecimal()
        )
    if isinstance(action, Labels):
        return values.ndim > 1
    is_vector = values.ndim == 2 and getattr(action, "axis", None) == 0
    return lacks_weights and (
        isinstance(action, Shares) or (isinstance(action, Logits) and is_vector)
    )


def _by_shape(sample: Sample, symmetry: Symmetry, site: Site) -> Iterator[Reading]:
    """The readings that remain when no estimate is moved unlike another, with () for none."""
    variables, values = sample.source.variables, site.read(sample)
    lacks_weights = weights_of(symmetry, sample) is None
    dims = {dims_of(a.site, variables)[axis] for a in symmetry.actions for axis in axes_of(a)}
    shared = tuple(
        axis for axis, dim in enumerate(dims_of(site, variables)) if dim in dims - {"{k}"}
    )
    found = [
        reading
        for reading in readings(site, values, type(symmetry), symmetry.k)
        if len(reading) == 1 and _is_likely(reading[0], values, lacks_weights)
    ]
    certain: list[Reading] = [
        (action,)
        for (action,) in found
        if isinstance(action, Along)
        and (action.axes == shared or (values.ndim == 2 and sums_to_one(values, 0)))
    ]
    yield from certain or [*found, ()]


def _without_evidence(
    sample: Sample, parts: Sequence[Part], sites: Sequence[Site]
) -> list[Symmetry]:
    symmetries = [symmetry for symmetry, _ in parts]
    for place in (place for place, (_, elements) in enumerate(parts) if elements.moved().any()):
        for site in sorted(sites, key=lambda site: -len(site.entries)):
            symmetry = symmetries[place]
            if not set(site.variables).isdisjoint(symmetry.variables):
                continue
            first, *others = _by_shape(sample, symmetry, site)
            if others:
                rivals = [
                    [own if at == place else () for at in range(len(parts))]
                    for own in filter(None, [first, *others])
                ]
                raise _question(symmetries, site, rivals)
            symmetries[place] = symmetry.of([*symmetry.actions, *first], symmetry.k)
    return symmetries


def followed(
    variables: Mapping[str, Variable],
    rows: Array,
    symmetries: Sequence[Symmetry],
    elements: Sequence[Elements],
    decided: Collection[str],
    *,
    only_labels: bool = False,
) -> list[Symmetry]:
    """The symmetries, with the variables that follow the `elements` of the estimates `rows`.

    The variables `decided` are not examined. Where the estimates cannot tell, this asks.
    """
    taken = {*decided, *(name for symmetry in symmetries for name in symmetry.variables)}
    keys = [name for name in variables if name not in taken]
    if not keys or not any(own.moved().any() for own in elements):
        return list(symmetries)
    source = Source({name: replace(v, values=v.values[rows]) for name, v in variables.items()}, 1)
    sample = source.sample()
    sites = [
        site
        for site in sites_of(source, keys)
        if not only_labels or (site.variable and is_whole(site.read(sample)))
    ]
    # Only how the estimates' elements differ from each other says anything of a variable.
    usual = [as_usual(own[sample.rows]) for own in elements]
    if len(rows) < _FEWEST or not all(own.moved().any() for own in usual):
        sites = [
            site
            for site in sites
            if not only_labels or symmetries[0].k not in site.read(sample).shape[1:]
        ]
        return _without_evidence(sample, list(map(Part, symmetries, elements)), sites)

    def joins(action: Action) -> bool:
        return isinstance(action, Labels) or not only_labels

    account = explain(sample, list(map(Part, symmetries, usual)), sites, keep=True)
    found = [
        s.of([a for a in s.actions if a in given.actions or joins(a)], s.k)
        for (s, _), given in zip(account.parts, symmetries, strict=True)
    ]
    for follower in account.undecided:
        rivals = [choice for choice in follower.tied if choice != follower.stay]
        is_flag = follower.values.ndim == 1 and is_whole(follower.values)  # such as a study's arm
        if not is_flag and all(joins(a) for rival in rivals for own in rival for a in own):
            raise _question(found, follower.site, rivals)
    return found
