"""Small sampler runs and data sets that come with the package. data/README.md credits them."""

from __future__ import annotations

import glob
import shutil
from pathlib import Path

from unswitch.core.errors import InputError, unknown
from unswitch.core.files import PathLike, replacing

_FOLDER = Path(__file__).parent / "data"
_RUNS = {
    "stan_gmm": "chain_*.csv",
    "stan_stuck": "chain_*.csv",
    "stan_hmm": "chain_*.csv",
    "jags_poisson": "CODAindex.txt",
}


def example(name: str) -> str:
    """The path of an example that comes with unswitch, to give wherever draws or data are taken.

    Parameters
    ----------
    name
        Draws: "stan_gmm" (three normal components), "stan_stuck" (the same, with one chain in a
        poor mode), "stan_hmm" (a hidden Markov model) or "jags_poisson" (with labels). Add "/data",
        as in "stan_gmm/data", for the data behind the draws. Data sets: "acidity", "discoveries",
        "faithful", "galaxy", "iris" or "whiskey".

    Returns
    -------
    str
        The path of a file, or for a Stan run a pattern that matches its four chains.

    Examples
    --------
    >>> import unswitch as us
    >>> us.relabel(us.example("stan_gmm")).verdict
    'resolved'
    """
    if name in _RUNS:
        folder, files = str(_FOLDER / name), _RUNS[name]
        return str(Path(glob.escape(folder) if "*" in files else folder, files))
    tables = [*sorted(path.stem for path in _FOLDER.glob("*.csv")), *(f"{r}/data" for r in _RUNS)]
    if name not in tables:
        raise unknown("example", name, [*_RUNS, *tables])
    return str(_FOLDER / f"{name}.csv")


def copy_examples(folder: PathLike) -> None:
    """Copy the examples into `folder`, leaving any file that is there already as it is."""
    for source in sorted(_FOLDER.rglob("*.*")):
        target = Path(folder, source.relative_to(_FOLDER))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {target.parent}: {error.strerror}.") from None
        if not target.exists():
            with replacing(target) as temporary:
                shutil.copyfile(source, temporary)
