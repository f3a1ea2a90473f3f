"""The relabel call: find the structure, choose permutations, apply them, and diagnose."""
