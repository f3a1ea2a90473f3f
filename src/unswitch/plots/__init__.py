"""Figures from plain arrays. Each function returns a matplotlib Figure."""
