import numpy as np
import pytest
from arviz_stats.base import array_stats

from unswitch.draws.rank_diagnostics import bulk_ess, rank_rhat, tail_ess


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("chains", "draws"), [(4, 300), (2, 101), (3, 15), (2, 8), (2, 4), (1, 64)]
)
def test_diagnostics_equal_those_of_arviz(chains, draws):
    rng = np.random.default_rng(draws)
    series = rng.normal(size=(12, chains, draws))
    memory = np.linspace(-0.8, 0.99, 12)[:, None]
    for draw in range(1, draws):
        series[..., draw] += memory * series[..., draw - 1]
    series[1] = series[1].round()
    series[2, 0] += 3
    series[3, 0] *= 5
    series[4] = 2.0
    series[5, 0, 1] = np.nan
    np.testing.assert_allclose(bulk_ess(series), array_stats.ess(series), rtol=1e-8)
    expected = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(tail_ess(series), expected, rtol=1e-8)
    if chains > 1:
        varying = np.delete(series, 4, axis=0)
        np.testing.assert_allclose(rank_rhat(varying), array_stats.rhat(varying), rtol=1e-8)
    assert np.isnan(rank_rhat(series)[4:6]).all()
