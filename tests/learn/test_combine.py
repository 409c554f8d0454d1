import numpy as np
import pytest

import perturbmap as pm
from perturbmap.learn import fit_weights
from perturbmap.learn.combine import Combination, checked_terms, side_by_side
from tests import oracles
from tests.learn.problems import exact_samples, grid_terms, mixed_terms

RNG = np.random.default_rng(0)
W, V = RNG.random((2, 2, 2, 2))
HARD = np.where(V > 0.6, np.inf, V)
ORDERED = [[0, 1, 2], [np.inf, 0, 1], [np.inf, np.inf, 0]]


def term(pairwise, weights, n_labels=3):
    return pm.MRF.grid(RNG.normal(size=(2, 2, n_labels)), pairwise, weights)


@pytest.mark.parametrize(
    ("terms", "form"),
    [
        ([term(pm.Potts(), W), term(pm.Potts(), HARD)], "Potts()"),
        ([term(pm.Potts(), 0), term(pm.Linear(2), W), term(pm.Linear(2), V)], "Linear(cap=2.0)"),
        ([term(3 - 3 * np.eye(3), W), term(pm.Potts(), V)], "Potts()"),
        ([term(pm.Quadratic(), W, 2), term(pm.Linear(0.5), V, 2)], "Quadratic(cap=inf)"),
        ([term(pm.Potts(), W), term(pm.Quadratic(), -2 * W)], "a shared table"),
        ([term(pm.Potts(), -W), term(ORDERED, W)], "a shared table"),
        ([term(pm.Potts(), W), term(pm.Linear(), V)], "a table per edge"),
        ([term(np.eye(3) - 1, W), term(ORDERED, HARD)], "a table per edge"),
        (checked_terms("terms", mixed_terms()), "a table per edge"),
    ],
)
@pytest.mark.parametrize("theta", [[0.7, 1.3, 2, 1, 3, 1], [-0.5, -2, 1, 0, -1, -1], [0] * 6])
def test_sums_are_right_and_compact_and_keep_their_constraints(terms, form, theta):
    theta = np.array(theta[: len(terms)], float)
    model = Combination(terms).model(theta)
    assert repr(model.pairwise) == form
    labels = oracles.enumerate_model(model)[0].reshape(-1, *model.shape)
    energies = np.array([own.energy(labels) for own in terms])
    allowed = np.isfinite(energies).all(axis=0)
    assert np.array_equal(np.isfinite(model.energy(labels)), allowed)
    np.testing.assert_allclose(model.energy(labels[allowed]), theta @ energies[:, allowed], atol=1e-12)


def test_side_by_side():
    parts = [term(pm.Potts(), HARD), mixed_terms()[4]]
    assert oracles.log_z(side_by_side(parts)) == pytest.approx(sum(map(oracles.log_z, parts)))
    assert side_by_side([term(pm.Linear(), W), term(pm.Linear(), V)]).pairwise == pm.Linear()


def test_the_fitted_model_takes_new_terms():
    terms, new = grid_terms((2, 3)), grid_terms((4, 2), seed=1)
    fit = fit_weights(terms, exact_samples(terms, [1, 0.5, 0.2], 200))
    labels = np.eye(4, 2, dtype=int)
    assert fit.model(new).energy(labels) == pytest.approx(fit.theta @ [own.energy(labels) for own in new])
    with pytest.raises(ValueError, match="3 weights"):
        fit.model(new[:2])
