"""Each method against its reference, and its error rate by seeded simulation."""

import krippendorff
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.multitest import multipletests

from evalstack.stats import agreement, paired
from evalstack.stats.betting import BettingTest
from evalstack.stats.correction import prediction_powered, rogan_gladen


def rng():
    return np.random.default_rng(0)


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@given(st.integers(0, 40), st.integers(1, 40))
def test_binary_differences_get_mcnemars_test(gains, losses):
    found = paired.of_means(np.array([1.0] * gains + [-1.0] * losses + [0.0] * 9))
    assert found.p_value == pytest.approx(stats.binomtest(gains, gains + losses).pvalue)


@pytest.mark.parametrize("n", [6, 13, 80, 1500])
def test_graded_differences_get_a_sign_flip_test(n):
    differences = rng().normal(0.3 / n**0.5, 0.2, n)
    oracle = stats.permutation_test((differences,), np.mean, permutation_type="samples", rng=1)
    found = paired.of_means(differences)
    assert found.p_value == pytest.approx(oracle.pvalue, abs=1e-9 if n <= 13 else 0.03)
    assert n < 30 or found.interval == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())


def test_clustered_noise_is_rarely_a_verdict():
    draw, clusters = rng(), np.repeat(np.arange(20), 10)
    noise = [np.clip(draw.normal(0, 0.2, 20)[clusters] + draw.normal(0, 0.1, 200), -1, 1) for _ in range(400)]
    assert np.mean([paired.of_means(d, clusters).p_value <= 0.05 for d in noise]) <= 0.07
    assert np.mean([paired.of_means(d).p_value <= 0.05 for d in noise[:50]]) > 0.3


def test_the_pairs_said_to_be_needed_find_the_effect():
    draw, shares = rng(), [0.035, 0.9, 0.065]
    needed = paired.of_means(np.repeat([-1.0, 0, 1], [7, 180, 13])).pairs_needed(200)
    power = np.mean([paired.of_means(draw.choice([-1.0, 0, 1], needed, p=shares)).p_value <= 0.05 for _ in range(500)])
    assert 0.7 < power < 0.86


@pytest.mark.parametrize("p_values", [[0.3], [0.04, 0.01, 0.03], [0.6, 0.02, 0.02, 0, 0.5]])
@pytest.mark.filterwarnings("ignore")
def test_holm_equals_statsmodels(p_values):
    assert paired.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=30))
def test_kappa_equals_scikit_learn(pairs):
    first, second = np.array([*pairs, (0, 1), (1, 0)]).T
    table = agreement.confusion(first, second, 5)
    assert agreement.kappa(table) == pytest.approx(cohen_kappa_score(first, second), abs=1e-9)
    assert agreement.kappa(table, weighted=True) == pytest.approx(
        cohen_kappa_score(first, second, labels=range(5), weights="quadratic"), abs=1e-9
    )


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_spearman_is_scipys_with_and_without_ties(levels):
    first, noise = np.random.default_rng(0).integers(0, levels, (2, 60)) / levels
    assert agreement.spearman(first, first + noise) == pytest.approx(stats.spearmanr(first, first + noise).statistic)


def test_spearman_goes_by_rank_and_needs_an_order_on_both_sides():
    rising = np.array([0, 0.1, 0.2, 1])
    assert agreement.spearman(rising, np.array([1.0, 3, 2, 4])) == pytest.approx(0.8)
    assert agreement.spearman(rising, np.ones(4)) is None


def test_kappas_interval():
    draw, cells = rng(), np.array([0.5, 0.08, 0.07, 0.35])
    intervals = [agreement.kappa_interval(draw.multinomial(60, cells).reshape(2, 2).astype(float)) for _ in range(600)]
    assert coverage(intervals, agreement.kappa(cells.reshape(2, 2))) >= 0.92
    assert agreement.kappa_interval(np.eye(2) * 10)[0] < 0.8
    assert agreement.kappa(np.array([[9.0, 0], [0, 0]])) is None


@pytest.mark.parametrize("level", ["nominal", "interval"])
def test_alpha_equals_the_package(level):
    draw = rng()
    ratings = np.where(draw.random((3, 40)) < 0.3, np.nan, draw.integers(0, 3, 40) + draw.integers(0, 2, (3, 40)))
    ours = agreement.krippendorff_alpha([column[~np.isnan(column)] for column in ratings.T], nominal=level == "nominal")
    assert ours == pytest.approx(krippendorff.alpha(ratings, level_of_measurement=level))


def test_only_a_fall_in_agreement_is_significant():
    """Of the 252 ways to share five agreements among ten labels, one puts them all before the change."""
    assert agreement.drop_p_value((5, 5), (0, 5)) == pytest.approx(1 / 252)
    assert agreement.drop_p_value((0, 5), (5, 5)) == pytest.approx(1)


def judged_and_true(draw, rate, n):
    true = draw.random(n) < rate
    return np.where(true, draw.random(n) < 0.88, draw.random(n) < 0.05).astype(float), true.astype(float)


@pytest.mark.parametrize("rate", [0.55, 0.95])
def test_ppi_covers_the_rate_that_people_would_give(rate):
    draw, labelled = rng(), np.arange(100)
    runs = [judged_and_true(draw, rate, 800) for _ in range(1000)]
    intervals = [prediction_powered(true[labelled], labelled, judged)[1] for judged, true in runs]
    assert coverage(intervals, rate) >= 0.935
    assert np.mean([high - low for low, high in intervals]) < (0.15 if rate < 0.9 else 0.1)


def test_ppi_with_whole_clusters():
    draw, clusters, labelled = rng(), np.repeat(np.arange(100), 5), np.arange(150)
    judged, true = (np.repeat(side, 5) for side in judged_and_true(draw, 0.5, 100))
    plain, clustered = (prediction_powered(true[labelled], labelled, judged, groups)[1] for groups in (None, clusters))
    assert clustered[1] - clustered[0] > 1.6 * (plain[1] - plain[0])


def test_rogan_gladen():
    draw, intervals = rng(), []
    for _ in range(500):
        judged, true = judged_and_true(draw, 0.5, 100)
        table = agreement.confusion(true.astype(int), judged.astype(int), 2)
        intervals.append(rogan_gladen(judged_and_true(draw, 0.7, 500)[0].sum(), 500, table)[1])
    assert coverage(intervals, 0.7) >= 0.925
    assert rogan_gladen(50, 100, np.array([[26.0, 24], [24, 26]])) is None
    assert rogan_gladen(50, 100, np.array([[10.0, 0], [0, 90]])) is None


def bets(rate, size, times):
    draw, values = rng(), (np.arange(size) < round(rate * size)).astype(float)
    for _ in range(times):
        bet = BettingTest(size, 0.9)
        for value in draw.permutation(values).tolist():
            bet.see(value)
            if bet.verdict is not None:
                break
        yield bet


def test_a_clear_gate_is_decided_early():
    for rate, verdict in ((0.95, True), (0.8, False)):
        decided = list(bets(rate, 50_000, 40))
        assert {bet.verdict for bet in decided} == {verdict}
        assert np.mean([bet.seen for bet in decided]) < 600


@pytest.mark.parametrize(("rate", "truth"), [(0.9, True), (0.895, False)])
def test_looking_after_every_case_keeps_the_error_rate(rate, truth):
    assert np.mean([bet.verdict != truth for bet in bets(rate, 400, 400)]) <= 0.02


def test_a_constant_judge_is_not_flattered_by_levels_that_nobody_used():
    table = np.zeros((5, 5))
    table[3:, 4] = 16, 46
    assert agreement.kappa_interval(table, weighted=True)[1] < 0.25
