"""Adaptive Metropolis with online relabelling (Bardenet, Cappé, Fort and Kégl)."""
