"""The built-in families, each with its conjugate prior."""

from unswitch.mixtures.families import independent_priors, latent_class, normal, poisson

__all__ = ["independent_priors", "latent_class", "normal", "poisson"]
