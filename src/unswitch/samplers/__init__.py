"""Gibbs for built-in mixtures; AMOR and block Metropolis-Hastings for any target."""
