"""A model's symmetries as values: a group, and how it acts on each variable that it moves."""

from unswitch.symmetries.groups import Permutation, Rotation, Sign, SignedPermutation, Symmetry

__all__ = ["Permutation", "Rotation", "Sign", "SignedPermutation", "Symmetry"]
