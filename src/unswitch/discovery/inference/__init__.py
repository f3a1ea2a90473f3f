"""Symmetries inferred from the draws alone. `rounds` is the way in."""
