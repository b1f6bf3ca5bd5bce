"""A screen's estimate, interval and gates, on simulated runs. `benchmarks/screen_simulation.py` has the full size."""

import runpy

import numpy as np
import pytest
from pytest import approx
from sklearn.linear_model import LogisticRegression
from support.workspace import ROOT

from evalstack.reports.comparisons import pairing
from evalstack.stats.logistic import Regression
from evalstack.stats.screen_error import ScreenedRows
from evalstack.stats.screens import Screen

simulation = runpy.run_path(str(ROOT / "benchmarks" / "screen_simulation.py"))


@pytest.mark.parametrize(("rate", "size", "runs"), [(0.5, 1500, 40), (0.9, 4000, 20), (0.99, 25_000, 4)])
def test_intervals_cover_and_gates_decide_as_without_a_screen(rate, size, runs):
    found = simulation["simulate"](rate, 0.25, 0.005, size, runs)
    assert found["calls"] < 0.8 and found["bias"] == approx(0, abs=0.003)
    assert found["covers the judge's"] >= 0.94
    assert min(found["min as unscreened"], found["max_drop as unscreened"]) >= 0.98


def test_the_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    signals = random.normal(size=(300, 3)) * [1, 100, 0] + 5
    verdicts = (signals[:, 0] + signals[:, 1] / 200 + random.normal(size=300) > 5).astype(float)
    standard = (signals - signals.mean(axis=0))[:, :2] / signals.std(axis=0)[:2]
    theirs = LogisticRegression(tol=1e-10).fit(standard, verdicts).predict_proba(standard)[:, 1]
    assert Regression.fit(signals, verdicts).chances(signals) == approx(theirs, abs=1e-5)


@pytest.mark.parametrize(("failures", "may_pass"), [(44, False), (45, True)])
def test_it_takes_45_failures_to_settle_any_pass(failures, may_pass):
    verdicts = (np.arange(400) >= failures).astype(float)
    screen = Screen.fit(verdicts[:, None], verdicts, np.arange(400))
    assert (screen.passes_above is not None) == may_pass


def test_a_yes_or_no_signal_that_passes_many_failures_settles_no_pass():
    verdicts = (np.arange(400) % 2).astype(float)
    signal = np.maximum(verdicts, np.arange(400) % 14 == 0)
    screen = Screen.fit(signal[:, None], verdicts, np.arange(400))
    np.testing.assert_equal(screen.verdicts(np.array([[1.0], [0.0], [np.nan]])), [np.nan, 0, np.nan])


def test_stored_verdicts_of_other_cases_do_not_hide_the_errors_on_new_ones():
    """Of 2,000 sure passes, 1,800 were judged before and are right. Half of the new ones are wrong."""
    random, verdicts, estimates = np.random.default_rng(0), (np.arange(2000) >= 100).astype(float), []
    for _ in range(300):
        is_audited = random.permutation(2000) < 100
        is_settled = (np.arange(2000) < 200) & ~is_audited
        values = np.where(is_settled, 1, verdicts)
        error = ScreenedRows(np.ones(2000), is_settled, is_audited, None).error(values, np.full(2000, 1 / 2000))
        estimates.append(values.mean() + error.shift)
    assert np.mean(estimates) == approx(0.95, abs=0.004)


def test_a_comparison_takes_no_screens_error_for_a_change():
    random, verdicts_of = np.random.default_rng(0), []
    for _ in range(40):
        verdicts = (random.random(3000) < 0.5).astype(float)
        signals = np.where(random.random(3000) < 0.03, 1, verdicts) + random.normal(0, 0.1, 3000)  # it errs upward
        screened = simulation["screen"](signals[:, None], verdicts).side
        verdicts_of.append(pairing.compare([(simulation["side_of"](verdicts), screened)])[0].verdict)
    assert verdicts_of.count("unclear") >= 37
