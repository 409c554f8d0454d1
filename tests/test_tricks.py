import itertools
import math

import numpy as np
import pytest
from scipy.special import gamma, logsumexp, polygamma
from scipy.stats import chisquare, gumbel_r, kstest

import perturbmap as pm
from perturbmap.tricks import draw, estimate, sample_without_replacement

LOGS = np.log([1.0, 2.0, 3.0, 4.0])


def estimates(count, repeats, *args, logs=LOGS, **options):
    values = draw(logs, count * repeats, rng=0).values.reshape(repeats, count)
    return [estimate(row, *args, **options) for row in values]


def power_variance(alpha):
    return (gamma(1 + 2 * alpha) / gamma(1 + alpha) ** 2 - 1) / alpha**2


def test_maxima_are_gumbel_and_maximisers_follow_the_weights():
    drawn = draw([-math.inf, *LOGS, -math.inf], 50_000, rng=0)
    assert kstest(drawn.values, gumbel_r(math.log(10) - np.euler_gamma).cdf).pvalue > 1e-3
    counts = np.bincount(drawn.indices, minlength=6)
    assert counts[0] == counts[5] == 0
    assert chisquare(counts[1:5], 5000 * np.exp(LOGS)).pvalue > 1e-3
    fewer = draw([-math.inf, *LOGS, -math.inf], 9, rng=0)
    np.testing.assert_array_equal(fewer.values, drawn.values[:9])
    np.testing.assert_array_equal(fewer.indices, drawn.indices[:9])


@pytest.mark.parametrize(
    ("trick", "options", "v"),
    [
        ("gumbel", {}, math.pi**2 / 6),
        ("exponential", {}, 1),
        ("weibull", {"alpha": 2}, power_variance(2)),
        ("frechet", {"alpha": -0.15}, power_variance(-0.15)),
        ("pareto", {}, 81 / 80),
        ("tail", {"t": 0.1}, math.e - 1),
        ("tail", {}, 1.544),
    ],
)
def test_mean_squared_errors_match_theory(trick, options, v):
    found = estimates(300, 2500, trick, **options)
    assert np.mean([(e.log_z - math.log(10)) ** 2 for e in found]) == pytest.approx(v / 300, rel=0.1)
    assert np.mean([(e.z / 10 - 1) ** 2 for e in found]) == pytest.approx(v / 300, rel=0.1)
    assert np.mean([e.standard_error**2 for e in found]) == pytest.approx(v / 300, rel=0.05)


@pytest.mark.parametrize(
    ("trick", "options"),
    [("gumbel", {}), ("exponential", {}), ("weibull", {"alpha": 5}), ("frechet", {"alpha": -0.7})],
)
def test_a_few_draws_are_unbiased_and_covered(trick, options):
    found = estimates(5, 3000, trick, confidence_level=0.8, **options)
    log_z, z = np.array([(e.log_z, e.z) for e in found]).T
    assert abs(log_z.mean() - math.log(10)) < 3.5 * log_z.std() / math.sqrt(3000)
    assert log_z.std() == pytest.approx(found[0].standard_error, rel=0.06)
    if not options:
        assert abs(z.mean() - 10) < 3.5 * z.std() / math.sqrt(3000)
    covered = [low <= math.log(10) <= high for low, high in (e.confidence_interval for e in found)]
    assert np.mean(covered) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize("count", [1, 2, 30, 5000, 20_000])
def test_the_power_tricks_meet_the_closed_forms(count):
    values = draw(LOGS, count, rng=1).values
    weibull = estimate(values, "weibull", alpha=1)
    assert weibull.log_z == pytest.approx(estimate(values).log_z, abs=1e-7)
    assert weibull.standard_error**2 == pytest.approx(polygamma(1, count), rel=1e-3)
    assert estimate(values, "frechet", alpha=-1e-9).log_z == pytest.approx(values.mean(), abs=1e-7)


@pytest.mark.parametrize("trick", ["gumbel", "exponential", "weibull", "frechet", "pareto", "tail"])
def test_ln_z_in_the_thousands(trick):
    for shift in (5000,) if trick == "pareto" else (5000, -5000):
        found = estimate(draw(LOGS + shift, 4000, rng=2).values, trick)
        assert abs(found.log_z - logsumexp(LOGS + shift)) < 4 * found.standard_error < 0.12
        assert found.z == (math.inf if shift > 0 else 0)


def test_sampling_without_replacement_follows_successive_draws():
    rng = np.random.default_rng(0)
    pairs = [tuple(sample_without_replacement(LOGS, 2, rng=rng).indices) for _ in range(4000)]
    outcomes = list(itertools.permutations(range(4), 2))
    expected = [4000 * (i + 1) / 10 * (j + 1) / (9 - i) for i, j in outcomes]
    assert chisquare([pairs.count(pair) for pair in outcomes], expected).pvalue > 1e-3
    seconds = {sample_without_replacement([0, -1e30, -1e30], 2, rng=seed).indices[1] for seed in range(20)}
    assert seconds == {1, 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draw([0, math.nan], 1), r"log_weights\[1\] is nan"),
        (lambda: draw([math.inf], 1), r"log_weights\[0\] is inf"),
        (lambda: draw([], 1), "nothing to draw"),
        (lambda: draw([0], 0), "n_draws is 0"),
        (lambda: sample_without_replacement([0, -math.inf], 2), "only 1 of log_weights"),
        (lambda: estimate([]), "at least one"),
        (lambda: estimate([1.0], "normal"), "must be one of gumbel"),
        (lambda: estimate([1.0], "weibull", alpha=-0.2), "alpha is -0.2"),
        (lambda: estimate([1.0], alpha=0.5), "alpha belongs"),
        (lambda: estimate([1.0], t=0.5), "t belongs"),
        (lambda: estimate([900.0, 901.0], "tail", t=0.5), "no draw exceeds it"),
        (lambda: estimate(pm.tricks.draw([-3.0], 50, rng=0).values, "pareto"), "needs Z > 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
