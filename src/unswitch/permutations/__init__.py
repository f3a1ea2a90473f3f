"""Kernels over permutations, none of which enumerates them.

Everywhere, ``relabelled[s, k] = raw[s, perm[s, k]]``. Values that are labels go through the
inverse.
"""

from unswitch.permutations.algebra import invert, permute, relabel_values
from unswitch.permutations.assignment import assign, common_order
from unswitch.permutations.permanent import log_permanent, permanent_marginals
from unswitch.permutations.quadratic import Match, best_match, log_gaussian_sum, quadratic_match

__all__ = [
    "Match",
    "assign",
    "best_match",
    "common_order",
    "invert",
    "log_gaussian_sum",
    "log_permanent",
    "permanent_marginals",
    "permute",
    "quadratic_match",
    "relabel_values",
]
