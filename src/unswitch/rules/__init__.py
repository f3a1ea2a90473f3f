"""Labelling rules on plain arrays. Each returns a `Labelling`, with `.permutations` (S, K).

The rules for factors, which also undo signs and rotations, return an `Orientation`.
No result depends on the labels that came in, and no rule enumerates permutations.
"""

from unswitch.rules.bayes_rule import bayes
from unswitch.rules.classification import Probabilities
from unswitch.rules.data_based_rule import data_based
from unswitch.rules.ecr_rule import ecr, ecr_iterative_1, ecr_iterative_2
from unswitch.rules.label_free import density_estimate, point_set_estimate
from unswitch.rules.latent_bayes_rule import LatentLabelling, latent_bayes
from unswitch.rules.loop import Labelling
from unswitch.rules.mode_based_rule import ModeLabelling, mode_based
from unswitch.rules.order_rule import order
from unswitch.rules.pivot_rule import pivot
from unswitch.rules.point_process_rule import PointProcess, point_process
from unswitch.rules.probabilistic_rule import SoftLabelling, probabilistic
from unswitch.rules.procrustes_rule import procrustes
from unswitch.rules.signed_rule import Orientation, signed
from unswitch.rules.stephens_rule import stephens
from unswitch.rules.varimax_rule import varimax, varimax_signed

__all__ = [
    "Labelling",
    "LatentLabelling",
    "ModeLabelling",
    "Orientation",
    "PointProcess",
    "Probabilities",
    "SoftLabelling",
    "bayes",
    "data_based",
    "density_estimate",
    "ecr",
    "ecr_iterative_1",
    "ecr_iterative_2",
    "latent_bayes",
    "mode_based",
    "order",
    "pivot",
    "point_process",
    "point_set_estimate",
    "probabilistic",
    "procrustes",
    "signed",
    "stephens",
    "varimax",
    "varimax_signed",
]
