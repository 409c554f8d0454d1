"""Inputs that trip up other libraries, put to every method at once. Each method's own tests hold the rest."""

import contextlib
import math

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import perturbmap as pm
from perturbmap.inference.choose import MARGINAL_METHODS, PARTITION_METHODS, SAMPLE_METHODS
from perturbmap.solvers.choose import SOLVERS
from tests import oracles

COSTS = np.random.default_rng(0).normal(size=(4, 4, 4))
UNCOUPLED = {
    "no edges": pm.MRF(COSTS[0, :, :2], []),
    "one variable": pm.MRF(COSTS[0, :1, :2], []),
    "one pixel wide": pm.MRF.grid(COSTS[:, :1, :2], offsets=[(0, 1)]),
    "one label": pm.MRF.grid(COSTS[..., :1]),
    "zero weights": pm.MRF.grid(COSTS[..., :2], weights=0),
}
IMPOSSIBLE = {
    "forced equal and clamped apart": pm.MRF(np.zeros((2, 2)), [(0, 1)], weights=math.inf).clamp([0, 1]),
    "the same through a chain": pm.MRF.grid(np.zeros((4, 3)), weights=math.inf).clamp([0, -1, -1, 2]),
    "a forbidden pair of only labels": pm.MRF(np.zeros((2, 1)), [(0, 1)], [[math.inf]]),
}


@pytest.mark.parametrize("name", UNCOUPLED)
def test_uncoupled_variables_take_their_best_labels_and_ln_z_is_exact(name):
    model = UNCOUPLED[name]
    for method in SOLVERS:
        assert np.array_equal(pm.solve(model, method).labels, model.unary.argmin(axis=-1)), method
    found = pm.log_partition(model)
    assert found.exact
    assert found.lower == found.upper == pytest.approx(logsumexp(-model.unary, axis=-1).sum())
    np.testing.assert_allclose(pm.marginals(model).probabilities, softmax(-model.unary, axis=-1))


@pytest.mark.parametrize(
    ("pairwise", "weight", "named"), [(pm.Potts(), -0.7, "edge"), (pm.Quadratic(), 0.7, "labels")]
)
def test_auto_solves_what_expansion_refuses(pairwise, weight, named):
    model = pm.MRF.grid(COSTS[:2, :3], pairwise, weight)
    with pytest.raises(pm.NotApplicableError, match=named):
        pm.solve(model, "expansion")
    found = pm.solve(model)
    assert found.optimal
    assert found.energy == pytest.approx(oracles.least_energy(model))


@pytest.mark.parametrize("name", IMPOSSIBLE)
@pytest.mark.parametrize(
    ("call", "keyword", "methods"),
    [
        (pm.solve, "method", SOLVERS),
        (pm.perturb, "solver", SOLVERS),
        (pm.upper_bound, "solver", ["auto"]),
        (pm.lower_bound, "solver", ["auto"]),
        (pm.log_partition, "method", PARTITION_METHODS),
        (pm.marginals, "method", MARGINAL_METHODS),
        (pm.sample, "method", SAMPLE_METHODS),
    ],
)
def test_an_impossible_model_is_reported_by_every_method_that_applies(name, call, keyword, methods):
    model = IMPOSSIBLE[name]
    for method in methods:
        binary_only = [pm.NotApplicableError] * (method in ("qpbo", "cftp") and model.n_labels > 2)
        with contextlib.suppress(*binary_only), pytest.raises(pm.InfeasibleError, match="no labelling"):
            call(model, **{keyword: method})


def test_a_thousand_labels_under_the_defaults():
    model = pm.MRF(np.zeros((3, 1000)), [(0, 1), (1, 2)], np.zeros((1000, 1000)))
    assert pm.log_partition(model).estimate == pytest.approx(3 * math.log(1000))
    np.testing.assert_allclose(pm.marginals(model).probabilities, 0.001)
    assert pm.sample(model, 20, rng=0).labels.max() > 900
    assert pm.perturb(model, 20, keep_labels=True, rng=0).labels.max() > 900
    assert pm.solve(model.clamp([999, 256, 700])).labels.tolist() == [999, 256, 700]
