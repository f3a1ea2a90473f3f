"""Estimators of the evidence for built-in mixtures, one to a file."""
