"""The families of components, and what is needed to write another."""

from unswitch.mixtures.families.latent_class import Bernoulli, Categorical
from unswitch.mixtures.families.normal import MultivariateNormal, Normal, Regression
from unswitch.mixtures.families.poisson import Poisson
from unswitch.mixtures.family import Family
from unswitch.mixtures.layout import Parameter

__all__ = [
    "Bernoulli",
    "Categorical",
    "Family",
    "MultivariateNormal",
    "Normal",
    "Parameter",
    "Poisson",
    "Regression",
]
