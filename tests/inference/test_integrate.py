import math

import numpy as np
import pytest
from scipy import stats

import perturbmap as pm

DENSITIES = ["kernel", "histogram"]
NORMAL = stats.multivariate_normal(np.zeros(3))
CENTRES, WIDTH = np.array([[4.0, 4, 3], [-4, 3, 4]]), 0.1
LOG_BUMPS = math.log(2) + 1.5 * math.log(WIDTH**2 / (1 + WIDTH**2)) - 41 / (2 * (1 + WIDTH**2))


def bumps(x):
    return np.logaddexp(*(-((x - centre) ** 2).sum(axis=1) / (2 * WIDTH**2) for centre in CENTRES))


def indicator(event):
    return lambda x: np.where(event(x), 0, -math.inf)


@pytest.mark.parametrize("density", DENSITIES)
def test_two_far_modes_with_a_mass_of_e_to_the_minus_26(density):
    found = pm.integrate(bumps, NORMAL, density=density, rng=0)
    assert found.log_estimate == pytest.approx(LOG_BUMPS, abs=0.03) == pytest.approx(-26.5, abs=0.1)
    assert found.relative_error == pytest.approx(math.sqrt(found.chi_square / 10_000))
    assert found.relative_error < 0.01 and found.method == density


@pytest.mark.parametrize("density", DENSITIES)
def test_the_stated_error_matches_the_spread_over_seeds(density):
    def log_f(x):
        return -2 * (x[:, 0] - 6) ** 2

    runs = [
        pm.integrate(log_f, stats.norm(), 500, n_particles=100, density=density, rng=s) for s in range(30)
    ]
    scores = np.array([(run.log_estimate + math.log(5) / 2 + 14.4) / run.relative_error for run in runs])
    assert 0.65 < scores.std() < 1.45 and abs(scores.mean()) < 0.6


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize(
    ("log_f", "base", "truth"),
    [
        (indicator(lambda x: x.sum(axis=1) > 6.8 * 3**0.5), stats.norm(np.zeros(3)), stats.norm.logsf(6.8)),
        (indicator(lambda x: x[:, 0] > 20), stats.expon(), -20),
        (lambda x: 60 * np.log(x).sum(axis=1), stats.uniform([0, 0], 1), -2 * math.log(61)),
        (
            lambda x: np.full(len(x), -3000.0),
            stats.multivariate_normal([1e6, 0], np.diag([1e4, 1e-4])),
            -3000,
        ),
    ],
)
def test_rare_events_bounded_supports_and_uneven_scales(log_f, base, truth, density):
    found = pm.integrate(log_f, base, 4000, n_particles=600, density=density, rng=0)
    assert abs(found.log_estimate - truth) < 4 * found.relative_error < 0.15


def test_any_object_with_rvs_and_logpdf_is_a_base_and_a_seed_repeats():
    class Square:
        def rvs(self, size, random_state):
            return random_state.random((size, 2))

        def logpdf(self, x):
            return np.where(((x >= 0) & (x <= 1)).all(axis=1), 0, -math.inf)

    disc = indicator(lambda x: (x**2).sum(axis=1) < 1)
    first, second = (pm.integrate(disc, Square(), 2000, n_particles=200, rng=1) for _ in range(2))
    assert first.log_estimate == second.log_estimate == pytest.approx(math.log(math.pi / 4), abs=0.05)


def test_an_event_that_is_never_seen_has_an_unbounded_error():
    found = pm.integrate(indicator(lambda x: x[:, 0] < -1), stats.expon(), 100, n_particles=16, rng=0)
    assert (found.log_estimate, found.relative_error) == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"log_f": 3}, TypeError, "log_f must be a function"),
        ({"log_f": lambda x: x}, ValueError, "one value per row"),
        ({"log_f": lambda x: 0.0}, ValueError, "one value per row"),
        ({"log_f": lambda x: np.full(len(x), np.nan)}, ValueError, r"log_f\(x\)\[0\] is nan"),
        ({"base": stats.poisson(2)}, TypeError, "base must have rvs and logpdf"),
        ({"n_samples": 1}, ValueError, "n_samples is 1"),
        ({"n_particles": 2.5}, TypeError, "n_particles"),
        ({"density": "box"}, ValueError, "kernel, histogram"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        pm.integrate(**{"log_f": bumps, "base": NORMAL} | change)
