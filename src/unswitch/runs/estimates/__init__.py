"""Estimates made elsewhere, lined up with a reference or with each other."""
