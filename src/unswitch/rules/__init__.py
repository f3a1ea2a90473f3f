"""Labelling rules on plain arrays. Each returns a `Labelling`, with `.permutations` (S, K).

No result depends on the labels that came in, and no rule enumerates permutations.
"""

from unswitch.rules.classification import Probabilities
from unswitch.rules.clustering import PointProcess, point_process
from unswitch.rules.data_distance import data_based
from unswitch.rules.equivalence import ecr, ecr_iterative_1, ecr_iterative_2
from unswitch.rules.kullback_leibler import stephens
from unswitch.rules.label_free import density_estimate, point_set_estimate
from unswitch.rules.latent_means import LatentLabelling, latent_bayes
from unswitch.rules.least_squares import bayes
from unswitch.rules.loop import Labelling
from unswitch.rules.modal import ModeLabelling, mode_based
from unswitch.rules.nearest import pivot
from unswitch.rules.sorting import order
from unswitch.rules.uncertain import SoftLabelling, probabilistic

__all__ = [
    "Labelling",
    "LatentLabelling",
    "ModeLabelling",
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
    "stephens",
]
