"""Where float64 cannot hold small costs beside huge ones, inference withholds its claims."""

import numpy as np
import pytest

import perturbmap as pm
from perturbmap.inference.choose import PARTITION_METHODS
from tests.model.test_rounding import LOG_Z, cancelling


@cancelling
@pytest.mark.parametrize("method", PARTITION_METHODS)
def test_ln_z_stays_inside_its_bracket(model, method):
    found = pm.log_partition(model, method, effort=1e-6, rng=0)
    assert found.lower <= LOG_Z <= found.upper
    assert not found.exact
    assert pm.subset_lower_bound(model, [0, 1]).bound <= LOG_Z


@pytest.mark.parametrize(("weight", "exact"), [(1e6, True), (1e45, False)])
def test_marginals_under_a_cost_that_must_be_paid_somewhere(weight, exact):
    unary = [[0, np.inf], [0, 1], [np.inf, 0], [0, 0]]
    chain = pm.MRF(unary, [(0, 1), (1, 2)], weights=weight)
    ring = pm.MRF(np.eye(3, 2), [(0, 1), (1, 2), (2, 0)], weight * np.eye(2))
    for model in (chain, ring):
        assert pm.marginals(model).exact == pm.sample(model, rng=0).exact == exact
    assert pm.marginals(chain).probabilities[1, 0] == pytest.approx(1 / (1 + np.exp(-1))) or not exact


@pytest.mark.parametrize(
    ("model", "exact"),
    [
        (pm.MRF([[0, np.inf], [0, 1], [np.inf, 0]], [(0, 1), (1, 2)], weights=1e45), False),
        (pm.MRF([[0, 1e45], [0, 1]], [(0, 1)], [[0, 0], [-1e45, -1e45]]), False),
        (pm.MRF([[0, 1e45], [0, 1]], [(0, 1)]), True),
    ],
)
def test_messages_and_coupling_are_exact_only_if_huge_costs_are_avoided(model, exact):
    assert pm.marginals(model, "sum_product").exact == pm.sample(model, 1, "cftp", rng=0).exact == exact
