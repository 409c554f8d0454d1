"""Each consistent method finds the parameters that made the data."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import perturbmap as pm
from perturbmap.learn import fit_potentials, fit_weights
from perturbmap.learn.combine import Combination
from tests import models, oracles
from tests.learn.problems import (
    CONSISTENT,
    METHODS,
    all_features,
    distance,
    exact_samples,
    grid_terms,
    mixed_terms,
    with_voids,
)

pytestmark = pytest.mark.filterwarnings("error::perturbmap.learn.FitWarning")
THETA = np.array([0.8, 0.5, -0.3])
QUICK = {"rng": 0, "workers": 1, "effort": 0.25}


def error(fit, theta=THETA):
    return np.abs(fit.theta - theta).max()


@pytest.fixture(scope="module", params=[2, 3])
def problem(request):
    terms = grid_terms((3, 4), request.param)
    return terms, exact_samples(terms, THETA, 8000)


@pytest.mark.parametrize("method", CONSISTENT)
def test_recovery_at_default_settings(problem, method):
    terms, labels = problem
    fit = fit_weights(terms, labels, method, rng=0, workers=1)
    assert (fit.method, fit.message) == (method, None)
    assert error(fit) < 0.1
    few = [fit_weights(terms, labels[k::100], method, **QUICK) for k in range(3)]
    assert error(fit) < np.mean([error(small) for small in few]) / 2
    if method == "nce":
        assert fit.log_z == pytest.approx(pm.log_partition(fit.model(terms), "exact").estimate, abs=0.03)
    if method not in ("cd", "sml"):
        assert np.all(np.diff(fit.history) <= 0)


def test_likelihood_and_sml_find_the_enumerated_optimum():
    """On data from outside the family, where the pseudolikelihood's start is far from it."""
    terms = grid_terms()
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, (600, 3, 1)) ^ (rng.random((600, 3, 4)) < 0.1) * (
        rng.random((600, 1, 1)) < 0.2
    )
    labels[::2] = labels[::2, :1]
    features, seen = all_features(terms)[1], [term.energy(labels).mean() for term in terms]
    best = minimize(lambda theta: theta @ seen + logsumexp(-features @ theta), np.zeros(3))
    exact = fit_weights(terms, labels)
    assert exact.method == "likelihood"
    assert error(exact, best.x) < 1e-4
    assert exact.history[-1] == pytest.approx(best.fun)
    assert error(fit_weights(terms, labels, "pseudolikelihood"), best.x) > 0.08
    assert error(fit_weights(terms, labels, "sml", rng=0, workers=1), best.x) < 0.02


@pytest.mark.parametrize("method", CONSISTENT)
def test_voids_do_not_bias(method):
    terms, theta = grid_terms((2, 3)), np.array([0.8, 0.9, 0.3])
    fit = fit_weights(terms, with_voids(exact_samples(terms, theta, 8000), 0.3), method, **QUICK)
    assert error(fit, theta) < 0.1


@pytest.mark.parametrize("method", CONSISTENT)
def test_mixed_terms_with_hard_constraints(method):
    terms, theta = mixed_terms(), np.array([-0.5, 0.6, 0.3, -0.4, 0.5, 1])
    fit = fit_weights(terms, with_voids(exact_samples(terms, theta, 6000), 0.05), method, **QUICK)
    assert error(fit, theta) < 0.1


@pytest.fixture(scope="module")
def conditional():
    terms = [grid_terms((5 + e % 3, 6 + e % 5), 2, e) for e in range(150)]
    made = [Combination(own).model(THETA) for own in terms]
    return terms, [pm.sample(model, 1, "exact", rng=e, workers=1).labels[0] for e, model in enumerate(made)]


@pytest.mark.parametrize("method", CONSISTENT)
def test_conditional_examples_of_different_sizes(conditional, method):
    terms, labels = conditional
    fit = fit_weights(terms, labels, method, **QUICK)
    assert error(fit) < 0.1
    if method == "nce":
        exact = [pm.log_partition(fit.model(own), "exact").estimate for own in terms]
        assert np.abs(fit.log_z - exact).mean() < 0.15


@pytest.mark.parametrize(("voids", "method"), [(0, "pseudolikelihood"), (0.3, "sml")])
def test_auto_on_wide_grids(voids, method):
    terms = grid_terms((100, 100))
    labels = pm.sample(Combination(terms).model(THETA), 4, "gibbs", rng=0, workers=1, effort=0.2).labels
    fit = fit_weights(terms, with_voids(labels, voids), **QUICK)
    assert fit.method == method
    assert error(fit) < 0.1
    with pytest.raises(pm.TooLargeError):
        fit_weights(terms, labels, "likelihood")


def test_voids_along_every_boundary():
    terms, theta = grid_terms((40, 40))[:2], np.array([0.3, 1.0])
    labels = pm.sample(Combination(terms).model(theta), 2, "gibbs", rng=0, workers=1, effort=0.1).labels
    edge = (np.diff(labels, axis=1, prepend=labels[:, :1]) | np.diff(labels, prepend=labels[..., :1])) != 0
    labels = np.where(edge, -1, labels)
    with pytest.warns(pm.learn.FitWarning, match="infinity.*beside a void"):
        fit_weights(terms, labels, "pseudolikelihood")
    assert error(fit_weights(terms, labels, rng=0, workers=1), theta) < 0.4


def test_fixed_variables_change_nothing():
    terms, fixed = grid_terms((3, 4)), np.array([[0, 1, 1, 0], [1, -1, -1, 0], [0, 0, -1, 1]])
    terms[0] = terms[0].clamp(fixed)
    labels = exact_samples(terms, THETA, 500)
    fit = fit_weights(terms, labels, "likelihood")
    model = fit.model(terms)
    assert fit.history[-1] == pytest.approx(model.energy(labels).mean() + oracles.log_z(model))


@pytest.mark.parametrize("method", CONSISTENT)
def test_potentials(method):
    true = models.random_model(np.random.default_rng(3), 5, 3, 6)
    samples = with_voids(exact_samples([true], [1], 8000), 0.05)
    fit = fit_potentials(samples, true.edges, method, n_labels=true.label_counts, **QUICK)
    assert np.array_equal(fit.model.label_counts, true.label_counts)
    assert distance(fit.model, true) < 0.04


def test_potentials_without_edges_are_the_frequencies():
    samples = np.random.default_rng(0).choice(3, (500, 4), p=[0.6, 0.3, 0.1])
    shares = (samples[..., None] == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(oracles.marginals(fit_potentials(samples, [], l2=0).model), shares, atol=1e-6)


def test_the_penalty_is_on_the_returned_costs():
    samples = np.random.default_rng(0).integers(0, 2, (30, 3))
    fit = fit_potentials(samples, [(0, 1), (1, 2)], l2=2.0)
    squares = np.sum(fit.model.unary**2) + np.sum(np.square(oracles.edge_tables(fit.model)))
    assert fit.history[-1] == pytest.approx(
        fit.model.energy(samples).mean() + oracles.log_z(fit.model) + squares / 30
    )


@pytest.mark.parametrize("n_labels", [2, 3])
def test_perturb_recovers_the_law_of_perturbed_maximisers(n_labels):
    terms, theta = grid_terms((2, 3), n_labels), np.array([0.8, 0.5, 0.3])
    labels = pm.perturb(Combination(terms).model(theta), 8000, keep_labels=True, rng=1, workers=1).labels
    assert error(fit_weights(terms, labels, "perturb", **QUICK), theta) < 0.1


def test_perturb_stays_within_its_solver():
    terms = grid_terms()
    labels = exact_samples(terms, [0.8, 0.5, -0.8], 2000)
    fit = fit_weights(terms, labels, "perturb", solver="graphcut", **QUICK)
    assert fit.theta[1:].min() >= 0
    assert "theta[2] stopped at 0" in fit.message
    assert fit_weights(terms, labels, "perturb", solver="exact", **QUICK).theta[2] < -0.3
    free = fit_potentials(labels, terms[0].edges, "perturb", solver="graphcut", **QUICK)
    assert pm.solve(free.model, "graphcut").optimal
    terms[2] = pm.MRF.grid(terms[1].unary, weights=[1, -1])
    with pytest.raises(pm.NotApplicableError, match="attractive"):
        fit_weights(terms, labels, "perturb", solver="graphcut")


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_gives_one_result_for_any_workers(method):
    terms = [grid_terms(shape, 2, 1) for shape in [(2, 3), (2048,), (2, 1030)]]
    made = [Combination(own).model(np.abs(THETA)) for own in terms]
    labels = [with_voids(pm.sample(model, 1, "exact", rng=0).labels[0], 0.01) for model in made]
    with ThreadPoolExecutor(2) as pool:
        fits = [fit_weights(terms, labels, method, rng=5, effort=0.1, workers=w) for w in (1, 3, pool)]
    assert all(np.array_equal(fit.theta, fits[0].theta) for fit in fits)
