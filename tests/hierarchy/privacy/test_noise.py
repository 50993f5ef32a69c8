import numpy as np
import pytest
from scipy import stats

from fairjax.hierarchy.topology import pair_count, pair_ends, pair_numbers
from fairjax.privacy import noise

FALSE_ALARM = 1e-8


@pytest.fixture(params=["secure", "seeded"])
def source(request):
    return noise.Secure() if request.param == "secure" else noise.Seeded(0)


def fits(draws, distribution, low, high):
    counts = np.bincount(np.clip(draws, low, high) - low, minlength=high - low + 1)
    chances = np.diff(np.r_[0, distribution.cdf(np.arange(low, high)), 1])
    return stats.chisquare(counts, chances * len(draws)).pvalue > FALSE_ALARM


def test_each_sampler_has_its_distribution(source):
    assert fits(source.laplace(40_000, 2.0), stats.dlaplace(0.5), -8, 8)
    assert fits(source.geometric(10_000, 2.0), stats.geom(1 - np.exp(-0.5), loc=-1), 0, 8)
    assert fits(source.below(10_000, 7), stats.randint(0, 7), 0, 6)
    assert stats.kstest(source.gaussian(10_000, 1e7) / 1e7, "norm").pvalue > FALSE_ALARM


def test_scatter_picks_each_place_alike_and_on_its_own(source):
    picks = np.array([np.isin(range(4), source.scatter(4, 0.3)) for _ in range(1500)])
    patterns = (np.arange(16)[:, None] >> np.arange(4)) & 1
    chances = np.where(patterns, 0.3, 0.7).prod(1)
    counts = np.bincount(picks @ (1 << np.arange(4)), minlength=16)
    assert stats.chisquare(counts, 1500 * chances).pvalue > FALSE_ALARM
    assert not len(source.scatter(0, 0.5)) and not len(source.scatter(10**9, 1e-22))


def test_long_vectors_of_weights_keep_their_order_and_share_no_noise():
    values = 1e3 * np.arange(2 * noise._CHUNK + 5)
    added = noise.add_laplace(values, 0.5, 1.0) - values
    assert stats.kstest(added, stats.laplace(scale=2).cdf).pvalue > FALSE_ALARM
    assert abs(np.corrcoef(added[: noise._CHUNK], added[noise._CHUNK : -5])[0, 1]) < 0.04


def test_pairs_are_numbered_as_numpy_lists_them():
    ends = np.triu_indices(9, 1)
    np.testing.assert_array_equal(pair_numbers(*ends, 9), range(36))
    np.testing.assert_array_equal(pair_ends(np.arange(36), 9), ends)
    last = pair_ends(np.array([pair_count(5_000_000) - 1]), 5_000_000)
    assert np.ravel(last).tolist() == [4_999_998, 4_999_999]
