"""`partition`: one clustering from draws of many."""

from __future__ import annotations

from unswitch.clusters import exact
from unswitch.clusters.inputs import label_draws
from unswitch.clusters.losses import LOSSES, Allocations
from unswitch.clusters.result import Partition
from unswitch.clusters.search import best_partition
from unswitch.core.errors import Seed, generator, gigabytes_limit, unknown, whole_number

_TABLE_GIGABYTES = 1.0  # each thread of the search holds two or three tables of counts


def partition(
    z: object,
    loss: str = "vi",
    *,
    variable: str | None = None,
    max_clusters: int | None = None,
    chains: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    rng: Seed = None,
) -> Partition:
    """Find the clustering of the observations that is nearest, on average, to the posterior's.

    Only who is with whom counts. So the draws need no relabelling, and each may have its own
    number of clusters. Up to 10 observations the answer is the best of all partitions; beyond,
    it is the best that a search from several starts finds. No n×n matrix is made.

    Parameters
    ----------
    z : array, container of draws, paths, or Relabelled
        Each observation's label in each draw: an array (draws, n) or (chain, draw, n), or
        anything that `relabel` takes or returns which holds such a variable.
    loss : {"vi", "binder"}
        The distance between partitions: the variation of information in bits, or Binder's share
        of pairs that are together in one and apart in the other.
    variable : str, optional
        The variable that holds the labels, if that is in doubt.
    max_clusters : int, optional
        A cap on the estimate's clusters. By default it is the most in any draw for "binder", 8
        more for "vi", and none up to 10 observations. The result says when it binds.
    chains : int, optional
        The number of chains, for arrays or a table that hold them one after another with no chain
        axis.
    decimal, encoding : str, optional
        The decimal mark and the encoding (UTF-8 by default) of a text file.
    rng : int or numpy.random.Generator, optional
        The seed of the search.

    Returns
    -------
    Partition
        With `labels` (n,), `expected_loss`, `certainty`, `chains_agree`, `credible_ball()`,
        `similarity()` and `assignments()`.

    Examples
    --------
    >>> import unswitch as us
    >>> p = us.partition([[0, 0, 0, 1, 1], [7, 7, 7, 2, 2], [1, 1, 0, 0, 0]], rng=0)
    >>> p.labels.tolist(), round(p.expected_loss, 3)
    ([0, 0, 0, 1, 1], 0.367)

    References
    ----------
    Wade and Ghahramani (2018), Bayesian cluster analysis: point estimation and credible balls,
    Bayesian Analysis 13.
    """
    name, source = str(loss).lower(), generator(rng)
    if name not in LOSSES:
        raise unknown("loss", loss, LOSSES)
    cap = None if max_clusters is None else whole_number("max_clusters", max_clusters)
    given = label_draws(z, variable, chains, decimal=decimal, encoding=encoding)
    allocations = Allocations.of(given.values)
    n, most = allocations.n, int(allocations.counts.max())
    if cap is None:
        cap = n if n <= exact.MOST_OBSERVATIONS else most + LOSSES[name].spare_clusters
    cap = min(cap, n)
    gigabytes_limit(
        f"With up to {most:,} clusters in a draw, the table of counts",
        4 * int(allocations.counts.sum()) * max(cap, most),
        "Keep fewer draws.",
        _TABLE_GIGABYTES,
    )
    return Partition(
        best_partition(allocations, LOSSES[name], cap, source),
        given.observations,
        name,
        cap,
        given.variable,
        given.chain_names,
        given.paths,
        given.notes,
        allocations,
    )
