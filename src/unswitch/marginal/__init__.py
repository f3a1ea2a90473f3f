"""Estimators of the marginal likelihood, or evidence, of a number of components."""
