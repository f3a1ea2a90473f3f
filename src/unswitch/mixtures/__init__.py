"""Built-in mixtures: families, priors, EM and information matrices."""

from unswitch.mixtures import families  # registers the built-in families by name

__all__ = ["families"]
