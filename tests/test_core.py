import numba
import numpy as np
import pandas as pd
import pytest

from unswitch.core import files, threads, vector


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
