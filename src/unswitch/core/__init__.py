"""Plumbing under every layer: errors, compilation, threads, progress and files."""
