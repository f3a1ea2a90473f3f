"""Symmetries proved from a model's density."""
