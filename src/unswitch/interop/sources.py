"""Any accepted source of draws, as `Draws`."""

from __future__ import annotations

from unswitch.draws.containers import Draws, load


def as_draws(
    source: object,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    chains: int | None = None,
) -> Draws:
    """View a container or a sampler's own object, or open files."""
    return load(source, decimal, encoding, chains)
