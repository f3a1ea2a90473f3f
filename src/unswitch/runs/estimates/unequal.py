"""Align estimates whose components are not all the reference's, or come and go.

The component axes are widened with NaN to one slot for every component that there is. What is
then done to each estimate is a permutation like any other.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from unswitch.core.errors import AmbiguousError, Array, InputError, listing
from unswitch.discovery.reference.followers import followed
from unswitch.discovery.reference.matching import metric_of
from unswitch.discovery.reference.pairing import Metric, Pairing, unit_lengths
from unswitch.discovery.reference.structure import as_labels, holds_observations
from unswitch.permutations.assignment import check_components
from unswitch.runs.estimates.catalogue import catalogue, means_of
from unswitch.runs.estimates.equal import Stated, filled
from unswitch.runs.estimates.forms import Form
from unswitch.runs.estimates.outcome import Outcome
from unswitch.runs.estimates.partners import LEAST_SCORES, Partners, find_partners, scored
from unswitch.runs.estimates.references import numbered_stacks, stem
from unswitch.symmetries.actions import Along, Labels
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import Permutation, Rotation, SignedPermutation, Symmetry
from unswitch.symmetries.sites import Site

# With this many numbers, a component does not score this well against a mirror image by chance.
_LEAST_SIGNED, _PLAINLY_SAME = 5, 0.8


def _absences(site: Site, values: Array) -> Iterator[tuple[Along, Array]]:
    """The axes along which whole components, and nothing else, are NaN, with those (R, J)."""
    missing = np.isnan(values) if values.dtype.kind == "f" else np.zeros(1, bool)
    if not missing.any():
        return
    for axes in [*((axis,) for axis in range(1 if site.stacked else values.ndim - 1)), (0, 1)]:
        action = Along(site, axes)
        if max(axes) < values.ndim - 1 and (sizes := action.sizes(values)):
            absent = np.asarray(action.view(missing, sizes[0]).all(axis=2))
            gaps = absent if len(axes) == 1 else absent[:, :, None] | absent[:, None]
            if (action.square(missing, sizes[0]) == gaps[..., None]).all():
                if (absent.any(axis=1) & ~absent.all(axis=1)).any():
                    yield action, absent
                return


def _all_sites(form: Form) -> list[Site]:
    return [*map(Site.of, form.variables), *numbered_stacks(form.variables).values()]


def _padded_actions(form: Form, targets: Mapping[Site, Array]) -> list[Along]:
    """The actions on variables that lack the same components, if that is what NaN means here.

    It is if all of the reference's vectors agree, or with no reference, most that could.
    """
    found = [pair for site in _all_sites(form) for pair in _absences(site, site.read(form.values))]
    if not found:
        return []
    commonest = Counter(absent.tobytes() for _, absent in found).most_common(1)[0][0]
    actions = [action for action, absent in found if absent.tobytes() == commonest]
    (width,) = actions[0].sizes(actions[0].site.read(form.values))
    could = {s for s in targets or _all_sites(form) if width in s.read(form.values).shape[1:]}
    agreeing = len(could & {action.site for action in actions})
    return (
        actions
        if agreeing > len(could) - 1 >= 0 or (not targets and 2 * agreeing > len(could))
        else []
    )


def _resized_actions(form: Form, targets: Mapping[Site, Array]) -> list[Along]:
    """The actions along the axes on which the reference has another length."""
    actions = []
    for site, target in targets.items():
        lengths = zip(site.read(form.values).shape[1:], target.shape, strict=True)
        if axes := tuple(axis for axis, (own, other) in enumerate(lengths) if own != other):
            actions.append(Along(site, axes))
    return actions


def varying_symmetry(
    form: Form, targets: Mapping[Site, Array], stated: Stated, forced: bool
) -> Symmetry | None:
    """The symmetry of estimates with unequal numbers of components, or None if they are equal.

    If `forced`, equal numbers may leave components unmatched too.
    """
    resized, padded = _resized_actions(form, targets), _padded_actions(form, targets)
    if not (resized or padded or forced):
        return None
    actions = list({action.site: action for action in [*padded, *resized]}.values())
    if form.symmetry is not None:
        return form.symmetry
    if (whole := stated.whole()) is not None:
        if len(whole) != 1 or isinstance(whole[0], Rotation) or not whole[0].permutes:
            raise InputError("Unequal numbers of components take one permutation, signed or not.")
        return whole[0].bound(filled(form.variables))
    for action in resized:
        _refuse_other_rows(action, action.site.read(form.values), targets[action.site])
    actions = actions or [Along(site) for site, target in targets.items() if target.ndim]
    sizes = {action.sizes(action.site.read(form.values)) for action in actions}
    if len(sizes) != 1 or not min(sizes):
        raise _mismatch(form, targets)
    symmetry: Symmetry = Permutation.of(actions, min(sizes)[0])
    if stated.more:
        return Permutation(**symmetry.statement.arguments() | dict(stated.more)).bound(
            filled(form.variables)
        )
    return _with_signs(form, symmetry, targets) if targets else symmetry


def _refuse_other_rows(action: Along, values: Array, target: Array) -> None:
    """Labels, memberships or loadings of other rows must not pass for other components."""
    shape, axis = values.shape[1:], action.axes[0]
    are_labels = as_labels(action.site, values) and as_labels(action.site, target[None])
    if are_labels or (holds_observations(shape, axis) and holds_observations(target.shape, axis)):
        raise AmbiguousError(
            f"The estimates have the shape {shape}, and the reference {target.shape}. They must be "
            f"of the same observations. If axis {axis} does hold components, give "
            f"components={{{str(action.site)!r}: {axis}}}."
        )


def _with_signs(form: Form, symmetry: Symmetry, targets: Mapping[Site, Array]) -> Symmetry:
    """Long vectors have arbitrary signs if some match the reference only when they are turned."""
    signed = SignedPermutation.of(symmetry.actions, symmetry.k)
    pairings = [_pairing(form, own, targets, None) for own in (symmetry, signed)]
    if (
        len(targets) > 1
        or pairings[0].theta.shape[2] < _LEAST_SIGNED
        or pairings[0].theta.min() >= 0
    ):
        return symmetry
    plain, turned = (np.sum(find_partners(own, _PLAINLY_SAME).components >= 0) for own in pairings)
    return signed if turned > plain else symmetry


def _mismatch(form: Form, targets: Mapping[Site, Array]) -> InputError:
    shapes = (
        f"{stem(site)} has {site.read(form.values).shape[1:]} against {target.shape}"
        for site, target in targets.items()
    )
    return InputError(
        "The estimates and the reference may differ in the number of components and in nothing "
        f"else, but {listing(shapes)}."
    )


def _pairing(
    form: Form, symmetry: Symmetry, targets: Mapping[Site, Array], metric: Metric | None
) -> Pairing:
    """With no reference, the target is left empty."""
    actions = [
        a for a in symmetry.actions if isinstance(a, Along) and (not targets or a.site in targets)
    ]
    own = [action.view(action.site.read(form.values), symmetry.k) for action in actions]
    wanted = [view[:1, :0] for view in own]
    if targets:
        sizes = {action.sizes(targets[action.site][None]) for action in actions}
        if len(sizes) != 1 or not min(sizes):
            raise _mismatch(form, targets)
        wanted = [action.view(targets[action.site][None], min(sizes)[0]) for action in actions]
        if [view.shape[2] for view in own] != [view.shape[2] for view in wanted]:
            raise _mismatch(form, targets)
    present = np.all([np.isfinite(view).all(axis=2) for view in own], axis=0)
    own = [np.where(present[..., None], view, 0.0) for view in own]
    example = wanted[0] if targets else own[0][present.sum(axis=1).argmax()][None]
    metric = metric or (metric_of(example) if len(actions) == 1 else "scaled")
    theta, target = (
        np.concatenate(
            [unit_lengths(view) if metric == "cosine" else view for view in views], axis=2
        )
        for views in (own, wanted)
    )
    signed = np.repeat(
        [symmetry.flips and a.signed for a in actions], [view.shape[2] for view in own]
    )
    return Pairing(theta, target[0], signed, metric, present)


def _catalogued(pairing: Pairing) -> Partners:
    if pairing.signed.any():
        raise InputError(
            "Components that have signs and differ in number need a reference. Give one with to=, "
            "or use consensus."
        )
    components = catalogue(pairing.theta, pairing.present)
    means = means_of(pairing.theta, components)
    target = unit_lengths(means) if pairing.metric == "cosine" else means
    return scored(replace(pairing, target=target), components)


def _completed(components: Array, present: Array) -> Array:
    """Permutations (R, E) that start with the `components`, then take the others that are present.

    A slot with no component takes one of the absent, which lie past the estimates' own width.
    """
    (count, listed), width = components.shape, present.shape[1]
    matched = (components[:, :, None] == np.arange(width)).any(axis=1)
    left = present & ~matched
    entries = max(width, listed + int(left.sum(axis=1).max()))
    order = np.full((count, entries), -1)
    order[:, :listed] = components
    rows, own = np.nonzero(left)
    order[rows, listed + np.cumsum(left, axis=1)[rows, own] - 1] = own
    absent = ~np.pad(present, [(0, 0), (0, entries - width)])
    order[order < 0] = np.nonzero(absent)[1]
    return order


def _widened(form: Form, symmetry: Symmetry, entries: int) -> tuple[dict[str, Array], Symmetry]:
    """The values with room for `entries` components. A stack that grows becomes one variable."""
    values, actions = dict(form.values), []
    for action in symmetry.actions:
        if not isinstance(action, Along | Labels) or (isinstance(action, Along) and action.fixed):
            raise InputError(
                f"{action.describe()} cannot follow components that differ in number. Give a plain "
                "value for each component in its place."
            )
        if isinstance(action, Along) and entries > symmetry.k:
            own = action.site.read(form.values)
            more = [
                (0, (entries - symmetry.k) * (axis - 1 in action.axes)) for axis in range(own.ndim)
            ]
            for name in action.site.variables:
                del values[name]
            name = stem(action.site)
            values[name] = np.pad(
                own.astype(np.result_type(own, np.float32)), more, constant_values=np.nan
            )
            action = replace(action, site=Site.of(name))
        actions.append(action)
    return values, symmetry.of(actions, entries)


def align_unequal(
    form: Form,
    symmetry: Symmetry,
    targets: Mapping[Site, Array],
    stated: Stated,
    metric: Metric | None,
    least_score: float | None,
) -> Outcome:
    pairing = _pairing(form, symmetry, targets, metric)
    check_components(max(symmetry.k, len(pairing.target)))
    if not pairing.present.any():
        raise InputError("Every estimate has missing values. Leave out the variables that do.")
    bar = LEAST_SCORES[pairing.metric] if least_score is None else least_score
    found = find_partners(pairing, bar) if targets else _catalogued(pairing)
    order = _completed(found.components, pairing.present)
    (count, entries), listed = order.shape, found.components.shape[1]
    more = [(0, 0), (0, entries - listed)]
    signs = np.pad(np.where(found.components < 0, 1, found.signs), more, constant_values=1)
    elements = Elements(order, signs if symmetry.flips else None)
    if form.symmetry is None and stated.whole() is None:
        own, flips = (part[order < symmetry.k].reshape(count, -1) for part in (order, signs))
        narrow = Elements(own, flips if symmetry.flips else None)
        decided = {name for site in targets for name in site.variables}
        (symmetry,) = followed(form.variables, np.arange(count), [symmetry], [narrow], decided)

    values, widened = _widened(form, symmetry, entries)
    values |= widened.apply(values, elements)
    there = np.take_along_axis(
        np.pad(pairing.present, [(0, 0), (0, entries - symmetry.k)]), order, 1
    )
    scores = np.pad(found.scores, more, constant_values=np.nan)
    shown = replace(elements, permutations=np.where(there, order, -1))
    return Outcome(values, [widened], shown, scores, found.margins, listed)
