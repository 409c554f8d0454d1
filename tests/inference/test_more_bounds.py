import math

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import entropy

import perturbmap as pm
from tests import oracles
from tests.models import glass, paper_glass, random_model

# Strength, mixed, ln Z, and the mean and deviation of U in Figure 4 of Balog et al. (2017).
PAPER = [
    (0, False, 84.493, 84.48, 12.87),
    (1 / 3, False, 86.478, 88.28, 12.65),
    (1, False, 114.095, 122.58, 12.04),
    (5 / 3, False, 162.174, 173.11, 11.45),
    (7 / 3, False, 222.444, 230.72, 11.09),
    (3, False, 284.783, 291.51, 10.93),
    (1 / 3, True, 86.437, 88.08, 12.70),
    (1, True, 111.162, 118.39, 12.30),
    (5 / 3, True, 149.554, 159.55, 12.00),
    (7 / 3, True, 193.511, 204.72, 11.79),
    (3, True, 240.099, 251.77, 11.63),
]


@pytest.mark.parametrize(("strength", "mixed", "log_z", "mean", "deviation"), PAPER)
def test_the_papers_glasses(strength, mixed, log_z, mean, deviation):
    model = paper_glass(strength, mixed=mixed)
    assert pm.log_partition(model, "exact").estimate == pytest.approx(log_z, abs=6e-4)
    assert pm.perturb(model, 1000, solver="exact", rng=0).values.std() == pytest.approx(deviation, rel=0.08)
    found = pm.expected_maximum(model, 1000, solver="exact", rng=0)
    assert abs(found.estimate - mean) < 3.5 * math.hypot(found.standard_error, 0.04) < 0.75
    assert found.variance_reduction > 1.5


def test_control_variates_keep_the_mean_and_state_their_error():
    model = random_model(np.random.default_rng(0), 6, 3, 8, 0.2)
    found = [pm.expected_maximum(model, 24, solver="exact", rng=seed) for seed in range(400)]
    estimates = np.array([one.estimate for one in found])
    truth = pm.upper_bound(model, 100_000, solver="exact", rng=0)
    assert abs(estimates.mean() - truth.estimate) < 4 * math.hypot(estimates.std() / 20, truth.standard_error)
    assert np.mean([one.standard_error**2 for one in found]) == pytest.approx(estimates.var(), rel=0.3)


def test_the_subset_bound_sums_over_the_subset_and_maximises_over_the_rest():
    rng = np.random.default_rng(1)
    for size in range(8):
        model, subset = random_model(rng, 7, 3, 12, 0.25), rng.permutation(7)[:size]
        labels, energies = oracles.enumerate_model(model)
        cases = labels[:, subset] @ 3 ** np.arange(size)
        expected = logsumexp([-energies[cases == case].min() for case in np.unique(cases)])
        found = pm.subset_lower_bound(model, subset, solver="exact")
        assert found.bound == pytest.approx(expected, abs=1e-12)
        assert found.bound <= oracles.log_z(model) + 1e-12


def test_clamping_tightens_the_upper_bound_down_to_ln_z():
    model, mask = glass((2, 3), 1.0), np.zeros((2, 3), bool)
    estimates = []
    for count in (0, 1, 6):
        mask.flat[[1, 4, 0, 2, 3, 5][:count]] = True
        found = pm.clamped_upper_bound(model, mask, 20_000 >> count, solver="exact", rng=0)
        assert found.bound >= oracles.log_z(model) - 1e-12
        estimates.append(found.estimate)
    assert estimates[0] == pytest.approx(pm.upper_bound(model, 20_000, solver="exact", rng=0).estimate)
    assert (np.diff(estimates) < 0).all()
    assert found.bound == pytest.approx(oracles.log_z(model), abs=1e-12)


def test_the_clamped_bound_covers_where_it_is_tight():
    # Clamping the hub of a star leaves independent variables, for which U is ln Z.
    tables = np.random.default_rng(2).normal(size=(4, 4, 4))
    tables[0, 3] = math.inf
    model = pm.MRF(np.zeros((5, 4)), [[0, leaf] for leaf in range(1, 5)], tables)
    found = [
        pm.clamped_upper_bound(model, [0], 3, solver="exact", confidence_level=0.7, rng=s) for s in range(200)
    ]
    assert 0 < np.mean([one.bound < oracles.log_z(model) for one in found]) <= 0.3
    many = pm.clamped_upper_bound(model, [0], 5000, alpha=0.1, solver="exact", rng=0)
    assert abs(many.estimate - oracles.log_z(model)) < 4 * many.standard_error < 0.2


def test_the_entropy_bound_obeys_its_identity():
    model = glass((2, 3), 1.0)
    draws = pm.perturb(model, 100_000, solver="exact", keep_labels=True, rng=0)
    q = np.bincount(draws.labels.reshape(-1, 6) @ 2 ** np.arange(5, -1, -1), minlength=64) / 100_000
    gap = draws.values.mean() - oracles.log_z(model) + entropy(q, np.exp(-oracles.enumerate_model(model)[1]))
    found = pm.entropy_bound(model, 10_000, solver="exact", rng=1)
    assert found.estimate == pytest.approx(entropy(q) + gap, abs=0.07)
    assert entropy(q) < found.estimate < found.bound < found.estimate + 0.1


def test_the_entropy_bound_is_tight_and_covers_without_edges():
    model = pm.MRF([[0, 1, 2], [0, math.inf, 0.5], [math.inf, 0, math.inf], [3, 0, 0]], [])
    truth = pm.marginals(model, "exact").entropy.sum()
    found = [pm.entropy_bound(model, 20, solver="exact", rng=seed) for seed in range(150)]
    assert np.mean([one.bound < truth for one in found]) <= 0.05
    assert np.mean([one.estimate for one in found]) == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize("bound", [pm.subset_lower_bound, pm.clamped_upper_bound])
@pytest.mark.parametrize(
    ("variables", "message"),
    [([0, 25], r"variables\[1\] is 25"), ([[0, 1]], "flat indices"), ([True], "mask"), (range(25), "limit")],
)
def test_bad_variables_are_named(bound, variables, message):
    with pytest.raises(ValueError, match=message):
        bound(glass((5, 5), 1.0), variables)


@pytest.mark.parametrize("bound", [pm.subset_lower_bound, pm.clamped_upper_bound])
def test_conflicting_constraints_are_refused(bound):
    model = pm.MRF(np.zeros((3, 2)), [[0, 1], [1, 2]], weights=math.inf).clamp([0, -1, 1])
    with pytest.raises(pm.InfeasibleError):
        bound(model, [1], solver="exact")
