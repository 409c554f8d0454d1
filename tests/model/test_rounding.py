"""Where huge costs cancel, a claim is true or withheld."""

import math

import numpy as np
import pytest

import perturbmap as pm
from perturbmap.solvers.choose import SOLVERS
from tests.models import glass

HUGE = 1e45
# Both have the energies 0, -2, -1 and -1 for the labellings 00, 01, 10 and 11.
CANCELLING = {
    "repeated edges": pm.MRF([[0, 0], [0, -1]], [(0, 1)] * 3, weights=[HUGE, -1, -HUGE]),
    "an edge and the unary costs": pm.MRF(
        [[0, HUGE], [0, 0]], [(0, 1)] * 2, [[[0, 0], [-HUGE, -HUGE]], [[0, -2], [-1, -1]]]
    ),
}
ENERGIES = np.array([[0.0, -2], [-1, -1]])
LOG_Z = math.log(np.exp(-ENERGIES).sum())
cancelling = pytest.mark.parametrize("model", CANCELLING.values(), ids=CANCELLING)


@cancelling
def test_energies_are_summed_exactly(model):
    assert np.array_equal(model.energy(np.moveaxis(np.indices((2, 2)), 0, -1)), ENERGIES)
    assert model.energy([0, 1]) == -2


@cancelling
@pytest.mark.parametrize("method", ["auto", "exact", "trws", "max_product", "qpbo"])
def test_a_solution_claims_only_what_is_true(model, method):
    best = pm.solve(model, method)
    assert best.energy == ENERGIES[tuple(best.labels)]
    assert best.lower_bound <= -2
    assert not best.optimal or best.energy == -2
    persistent = getattr(best, "persistent", [False, False])
    assert np.array_equal(best.labels[persistent], np.array([0, 1])[persistent])
    assert pm.solve(model, method, init=[0, 1]).energy == -2


@cancelling
def test_draws_have_true_values_and_bounds(model):
    draws = pm.perturb(model, 20, keep_labels=True, rng=0)
    for m, labels in enumerate(draws.labels):
        values = np.add.outer(*draws.noise(m)) - ENERGIES
        assert draws.values[m] == pytest.approx(values[tuple(labels)])
        assert draws.upper_values[m] >= values.max()
    assert pm.lower_bound(model, rng=0).bound <= LOG_Z <= pm.upper_bound(model, rng=0).bound


@pytest.mark.parametrize("method", SOLVERS)
def test_a_reward_that_nothing_cancels_and_an_energy_of_zero_keep_their_claims(method):
    plain = glass((4, 4), 1)
    best = pm.solve(plain, method)
    for shift in (1e45, best.energy):
        unary = plain.unary.copy()
        unary[0, 0] -= shift
        found = pm.solve(pm.MRF.grid(unary, plain.pairwise.values, plain.weights), method)
        assert found.optimal or method not in ("auto", "exact", "graphcut")
        assert found.lower_bound >= best.lower_bound - shift - 1e-9 * abs(shift)
