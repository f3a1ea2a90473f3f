"""Symmetries as stated, as proved by a model's density, or as inferred from draws."""
