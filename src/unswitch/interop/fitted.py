"""Find the adapter for a fitted model of another library."""

from __future__ import annotations

from unswitch.core.errors import InputError
from unswitch.interop import gensim, hmmlearn, sklearn, stepmix
from unswitch.interop.adapter import Adapter


def adapt(model: object) -> Adapter | None:
    """The adapter for a fitted model, or None for what is no model.

    A model that is not fitted, or of a class that no adapter serves, is an error.
    """
    for library in (hmmlearn, stepmix, gensim, sklearn):
        if adapter := library.adapt(model):
            return adapter
    if callable(getattr(model, "fit", None)):
        raise InputError(
            f"unswitch does not know the components of a {type(model).__name__}. It knows "
            "scikit-learn's mixtures, k-means, NMF, LDA, PCA, ICA and factor analysis, hmmlearn, "
            "StepMix and gensim's LDA. Give this model's labels or parameters as arrays."
        )
    return None
