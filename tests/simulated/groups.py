"""Symmetries of plain variables. An element is an orthogonal matrix: new[k] = Σ g[k, j] old[j]."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

PERMUTATION, SIGN, SIGNED, ROTATION = "permutation", "sign", "signed permutation", "rotation"


@dataclass(frozen=True)
class Symmetry:
    """A group, and the axes on which it acts, counted after the draw. A sign acts on no axis.

    `unsigned` names the variables that a signed permutation reorders and does not flip.
    """

    group: str
    axes: dict
    unsigned: tuple = field(default=())

    def axes_of(self, name):
        return [axis + 1 for axis in np.atleast_1d(self.axes[name])]

    def size(self, plain):
        name = next(iter(self.axes))
        return 1 if self.group == SIGN else plain[name].shape[self.axes_of(name)[0]]

    def flips(self, name):
        return self.group != PERMUTATION and name not in self.unsigned

    def random(self, count, k, rng):
        """Uniform elements (count, K, K)."""
        if self.group == ROTATION:
            return nearest_rotation(rng.normal(size=(count, k, k)))
        matrices = np.eye(k)[rng.random((count, k)).argsort(axis=1)]
        return (
            matrices if self.group == PERMUTATION else matrices * rng.choice([-1, 1], (count, k, 1))
        )

    def move(self, plain, elements):
        """Every variable, with each draw moved by its own element."""
        moved = dict(plain)
        for name in self.axes:
            values = plain[name]
            matrices = (elements if self.flips(name) else np.abs(elements)).astype(values.dtype)
            if self.group == SIGN:
                values = values * matrices.reshape(-1, *[1] * (values.ndim - 1))
            for axis in self.axes_of(name):
                front = np.moveaxis(values, axis, 1)
                product = matrices @ front.reshape(*front.shape[:2], -1)
                values = np.moveaxis(product.reshape(front.shape), 1, axis)
            moved[name] = values
        return moved

    def features(self, plain, others=()):
        """Numbers (draw, K, d) that travel with each component, and which of the d change sign.

        They are the same whatever the `others` have done to the variables.
        """
        blocks, flips = [], []
        for name in self.axes:
            values, axes, flipping = plain[name], self.axes_of(name), self.flips(name)
            sharing = {other.group for other in others if name in other.axes}
            if self.group == ROTATION and len(axes) > 1:
                continue
            fronts = [np.moveaxis(values, axis, 1) for axis in axes] or [values[:, None]]
            if len(axes) > 1:
                fronts.append(np.moveaxis(np.diagonal(values, 0, *axes), -1, 1))
            for front in fronts:
                block = front.reshape(*front.shape[:2], -1)
                if np.iscomplexobj(block):
                    block = np.concatenate([block.real, block.imag], axis=2)
                if sharing - {PERMUTATION} or (flipping and (sharing or len(axes) > 1)):
                    block = np.linalg.norm(block, axis=2, keepdims=True)
                elif sharing or len(axes) > 1:
                    block = np.sort(block, axis=2)
                blocks.append(block)
                flips += [flipping and not sharing and len(axes) < 2] * block.shape[2]
        return np.concatenate(blocks, axis=2, dtype=float), np.array(flips)

    def between(self, source, target, others=()):
        """The elements that bring each draw of `source` nearest to that of `target`."""
        (old, flips), (new, _) = self.features(source, others), self.features(target, others)
        centre = np.where(flips, 0, old[:50].mean(axis=(0, 1)))
        old, new = old - centre, new - centre
        if self.group == ROTATION:
            return nearest_rotation(new @ old.swapaxes(1, 2))
        scale = np.einsum("skd,skd->d", old, old)
        new = new / np.where(scale > 0, scale, 1)
        plain = (new * ~flips) @ old.swapaxes(1, 2)
        signed = (new * flips) @ old.swapaxes(1, 2) if flips.any() else np.zeros_like(plain)
        return best_assignments(plain + np.abs(signed)) * np.where(signed < 0, -1, 1)


def nearest_rotation(matrices):
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def best_assignments(gains):
    """The permutation matrices with the largest total gain."""
    columns = [linear_sum_assignment(gain, maximize=True)[1] for gain in gains]
    return np.eye(gains.shape[1])[np.array(columns)]


def carry(symmetries, source, target):
    """`source` moved as near to `target` as the symmetries allow, and the elements that do it.

    A rotation must come last among the symmetries that share a variable.
    """
    elements = []
    for position, symmetry in enumerate(symmetries):
        elements.append(symmetry.between(source, target, symmetries[position + 1 :]))
        source = symmetry.move(source, elements[-1])
    return source, elements
