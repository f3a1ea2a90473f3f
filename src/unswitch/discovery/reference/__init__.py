"""Symmetries and matches found from a reference, for estimates made elsewhere."""
