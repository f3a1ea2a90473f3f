"""The diagnosis of importance weights."""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from unswitch.core.errors import Array


def weight_problem(logs: Array) -> str | None:
    """Why importance weights cannot be trusted, if they cannot."""
    if not np.isfinite(logsumexp(logs)):
        return "no importance draw has a usable weight"
    shares = np.exp(logs - logsumexp(logs))
    if shares.max() > 0.05 or 1 / np.sum(shares**2) < 100:
        return (
            f"a few of {len(logs)} importance draws carry the estimate (one has {shares.max():.0%})"
        )
    return None
