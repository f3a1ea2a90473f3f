"""Repeated fits, lined up with each other."""
