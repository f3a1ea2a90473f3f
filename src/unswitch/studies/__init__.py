"""Simulation studies, bootstraps and the alignment of estimates, with risk-based labels."""
