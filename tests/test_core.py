import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest

from unswitch.core import files, ownership, threads, vector


@numba.njit
def exps(x):
    return np.array([vector.exp(value) for value in x])


@numba.njit
def logs(x):
    return np.array([vector.log(value) for value in x])


def test_exp_and_log_match_numpy():
    x = np.concatenate([np.linspace(-707, 708, 20001), np.linspace(-1, 1, 2001)])
    np.testing.assert_allclose(exps(x), np.exp(x), rtol=7e-16)
    np.testing.assert_allclose(logs(np.exp(x)), np.log(np.exp(x)), rtol=1e-15)
    assert exps(np.array([-709.0, -1e300, -np.inf])).tolist() == [0, 0, 0]


@pytest.mark.parametrize(("rows", "inner"), [(1, 1), (3, 5), (4, 11)])
def test_matrix_products_match_numpy(rows, inner):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(rows, inner))
    b = rng.normal(size=(inner, 70))
    out = np.zeros((rows, 70))
    vector.multiply(a, b, 67, out)
    np.testing.assert_allclose(out[:, :67], a @ b[:, :67], atol=1e-13)
    products = np.ones((rows, inner))
    vector.add_inner_products(out, b, 67, products)
    np.testing.assert_allclose(products, 1 + out[:, :67] @ b[:, :67].T, atol=1e-11)


def test_threads_keep_order_nest_and_pass_errors_on():
    nested = threads.run(lambda i: sum(threads.run(lambda j: i * j, range(5))), range(20))
    assert nested == [10 * i for i in range(20)]
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda i: 1 / (i - 7), range(20))


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_text_cannot_become_a_formula(tmp_path):
    files.write_csv(pd.DataFrame({"=a": ["@b", "c"], "d": [-1.0, 2.0]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'=a,d", "'@b,-1.0", "c,2.0"]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    target, link = tmp_path / "private.txt", tmp_path / "link.txt"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with files.replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("has_attributes", [True, False])
def test_a_file_is_ours_until_someone_changes_it(has_attributes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if not has_attributes:
        monkeypatch.setattr(sys, "platform", "darwin")
    path = tmp_path / "out.csv"
    path.write_text("mine")
    assert not ownership.is_ours(path)
    files.write_csv(pd.DataFrame({"a": [1]}), path)
    assert ownership.is_ours(path)
    with path.open("a") as file:
        file.write("2\n")
    assert not ownership.is_ours(path)


KERNEL = """
import numpy as np
from unswitch.core import vector
vector.multiply(np.full((1, 1), 2.0), np.full((1, 1), 3.0), 1, out := np.zeros((1, 1)))
print(out[0, 0], "cached" if vector.multiply.stats.cache_hits else "compiled")
"""


def run_kernel(cache, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | environment
    return subprocess.check_output(
        [sys.executable, "-c", KERNEL], env=environment, text=True
    ).strip()


def test_a_damaged_cache_is_rebuilt(tmp_path):
    assert run_kernel(tmp_path) == "6.0 compiled"
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:100])
        assert run_kernel(tmp_path) == "6.0 compiled"
    assert run_kernel(tmp_path) == "6.0 cached"
