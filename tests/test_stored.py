"""What earlier releases wrote still opens, with the same results."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import unswitch as us

STORED = Path(__file__).parent / "data/stored/0.1.0"
MEANS = json.loads((STORED / "means.json").read_text())


@pytest.mark.parametrize(("name", "rule", "means"), MEANS, ids=[f"{n}-{r}" for n, r, _ in MEANS])
def test_stored_draws_give_the_means_that_they_gave(name, rule, means):
    posterior = us.relabel(STORED / name, method=rule).draws["posterior"]
    for variable, expected in means.items():
        found = np.sort(posterior[variable].mean(("chain", "draw")), axis=None)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def same_study(settings):
    truth = us.Mixture("normal", weight=[0.3, 0.7], mean=[0, 2.5], variance=[1, 1])
    return us.study(truth, 100, settings["replicates"], settings["schemes"], rng=0)


def same_bootstrap(settings):
    fit = us.fit(STORED.parents[1] / "evidence/acidity.csv", 2, rng=0)
    return us.bootstrap(fit, settings["replicates"], rng=0)


@pytest.mark.parametrize(
    ("name", "repeat"), [("study.nc", same_study), ("bootstrap.nc", same_bootstrap)]
)
def test_stored_replicates_are_laid_out_as_new_ones_are(name, repeat, tmp_path):
    old = xr.load_datatree(STORED / name)
    repeat(json.loads(old.attrs["settings"])).save(tmp_path / name)
    new = xr.load_datatree(tmp_path / name)
    assert old.attrs["format"] == new.attrs["format"]
    assert set(old.children) == {"estimates", "standard_errors", "complete_data", "replicates"}
    for group, node in old.children.items():
        for variable, values in node.data_vars.items():
            today = new[group][variable]
            assert (values.dims, values.shape) == (today.dims, today.shape)
            assert values.dtype.kind == today.dtype.kind
            assert values.coords.equals(today.coords)
    np.testing.assert_allclose(old["estimates"]["weight"].sum("component"), 1)
