import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from evalstack.stats.bootstrap import CountsBuilder, percentile_interval
from evalstack.stats.intervals import bounded_interval, cluster_variance


@given(st.integers(0, 50), st.integers(1, 50))
def test_on_rates_it_is_wilson(hits, misses):
    values = np.array([1.0] * hits + [0.0] * misses)
    assert bounded_interval(values) == pytest.approx(proportion_confint(hits, hits + misses, method="wilson"), abs=1e-9)


def test_equal_scores_keep_a_width():
    assert bounded_interval(np.full(10, 0.8)) == pytest.approx((0.578, 0.856), abs=1e-3)
    assert bounded_interval(np.array([0.8])) == pytest.approx((0.165, 0.959), abs=1e-3)
    assert bounded_interval(np.array([])) is None
    assert bounded_interval(np.ones(5), np.zeros(5, dtype=int)) is None


@given(st.lists(st.floats(-1, 1), min_size=1))
def test_an_interval_holds_its_mean_and_stays_in_range(values):
    low, high = bounded_interval(np.array(values), low=-1)
    assert -1 <= low <= np.mean(values) + 1e-9
    assert np.mean(values) - 1e-9 <= high <= 1


def test_cluster_variance_equals_statsmodels():
    values, clusters = np.random.default_rng(0).random(60), np.repeat(np.arange(12), 5)
    fitted = sm.OLS(values, np.ones(60)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
    assert cluster_variance(values, clusters) == pytest.approx(fitted.bse[0] ** 2)


@pytest.mark.parametrize("n", [10, 30, 200])
def test_coverage_on_skewed_grades(n):
    rng, levels, shares = np.random.default_rng(n), np.array([0, 0.5, 1]), [0.07, 0.08, 0.85]
    intervals = [bounded_interval(rng.choice(levels, n, p=shares)) for _ in range(1000)]
    assert np.mean([low <= levels @ shares <= high for low, high in intervals]) >= 0.93


def test_coverage_with_clusters():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    draws = [(rng.random(300) < rng.beta(1.2, 1.2, 30)[clusters]).astype(float) for _ in range(1000)]
    assert np.mean([low <= 0.5 <= high for low, high in (bounded_interval(d, clusters) for d in draws)]) >= 0.93
    assert np.mean([low <= 0.5 <= high for low, high in map(bounded_interval, draws)]) < 0.8


@pytest.mark.parametrize("n", [500, 20_000])
def test_the_bootstrap_of_a_mean_matches_its_standard_error(n):
    values, builder = np.random.default_rng(0).random(n), CountsBuilder()
    builder.extend([{"sum": value, "unused": 1} for value in values])
    totals = builder.build().resampled(np.arange(n), ["sum"])
    low, high = percentile_interval(totals["sum"] / totals["rows"])
    assert high - low == pytest.approx(2 * 1.96 * values.std() / n**0.5, rel=0.08)
