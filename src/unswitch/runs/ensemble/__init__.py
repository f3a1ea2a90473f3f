"""The consensus of repeated runs: one order for each K, the modes, and the links across K."""
