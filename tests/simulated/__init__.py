"""Simulated posteriors with known symmetries, and an oracle that judges their relabelling.

Nothing here imports the product, so the two cannot share a mistake.
"""
