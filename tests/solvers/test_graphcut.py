import numpy as np
import pytest

import perturbmap as pm
from tests.oracles import edge_tables, energies_of, enumerate_model, least_energy
from tests.solvers.cut_models import KINDS, peer_energy, random_binary

SMALL = [
    ((1,), {}),
    ((9,), {}),
    ((1, 7), {}),
    ((7, 1), {"connectivity": 8}),
    ((3, 4), {}),
    ((3, 3), {"connectivity": 8}),
    ((2, 2, 3), {"connectivity": 26}),
    ((3, 4), {"offsets": [(0, -1), (-1, 2), (0, 2), (0, 1), (5, 0), (1, -4)]}),
    ((3, 3), {"offsets": []}),
    ((10,), {"n_edges": 22}),
    ((4,), {"n_edges": 0}),
]
LARGE = [
    ((37, 53), {}),
    ((1, 1500), {}),
    ((131, 3), {"connectivity": 8}),
    ((33, 47), {"connectivity": 8}),
    ((9, 11, 13), {}),
    ((7, 8, 9), {"connectivity": 18}),
    ((30, 41), {"offsets": [(0, -1), (-1, 0), (3, -7), (0, 2), (-2, -2)]}),
    ((700,), {"n_edges": 1500}),
]
FINITE_KINDS = [kind for kind in KINDS if kind not in ("hard", "huge")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "layout"), SMALL)
def test_solve_and_draws_match_enumeration(kind, shape, layout):
    for seed in range(8):
        model = random_binary(np.random.default_rng(seed), kind, shape, **layout)
        best = pm.solve(model, "graphcut")
        assert best.energy == pytest.approx(least_energy(model), rel=1e-12, abs=1e-14)
        assert best.optimal
        assert best.lower_bound == best.energy == model.energy(best.labels)
    draws = pm.perturb(model, 20, solver="graphcut", keep_labels=True, rng=1)
    for m in (0, 7, 19):
        labellings, energies = enumerate_model(model, draws.noise(m))
        assert np.array_equal(draws.labels[m].ravel(), labellings[energies.argmin()])
        assert draws.values[m] == pytest.approx(-energies.min(), abs=1e-10)
        assert draws.upper_values[m] == pytest.approx(-energies.min(), abs=1e-10)


@pytest.mark.parametrize("kind", FINITE_KINDS)
@pytest.mark.parametrize(("shape", "layout"), LARGE)
def test_solve_and_draws_match_pymaxflow(kind, shape, layout):
    model = random_binary(np.random.default_rng(0), kind, shape, **layout)
    best = pm.solve(model, "graphcut")
    assert best.energy == pytest.approx(peer_energy(model), rel=1e-12)
    assert best.optimal
    draws = pm.perturb(model, 3, solver="graphcut", keep_labels=True, rng=2)
    noise = draws.noise(2)
    expected = pytest.approx(-peer_energy(model, noise), rel=1e-12)
    assert -energies_of(model, draws.labels[2].reshape(1, -1), noise)[0] == expected
    assert draws.values[2] == expected
    assert draws.upper_values[2] == expected


@pytest.mark.parametrize("kind", ["hard", "huge"])
@pytest.mark.parametrize(("shape", "layout"), LARGE)
def test_hard_constraints_match_pymaxflow_with_large_costs(kind, shape, layout):
    model = random_binary(np.random.default_rng(3), kind, shape, **layout)
    tables = np.array(edge_tables(model))
    tables[tables > 1e8] = 1e4
    rows = (tables[:, 1] == 1e4).all(axis=1)
    tables[rows, 1, 0] = 2e4
    soft = pm.MRF(np.minimum(model.unary, 1e4).reshape(-1, 2), model.edges, tables)
    best = pm.solve(model, "graphcut")
    assert best.energy == pytest.approx(peer_energy(soft), rel=1e-10)
    assert best.optimal


@pytest.mark.parametrize("kind", ["potts", "tables"])
def test_a_grid_given_as_a_shuffled_edge_list_with_repeats(kind):
    rng = np.random.default_rng(0)
    grid = random_binary(rng, kind, (30, 40), connectivity=8)
    chosen = rng.integers(0, grid.n_edges, grid.n_edges)
    edges, tables = grid.edges[chosen], np.array(edge_tables(grid))[chosen]
    edges[::3], tables[::3] = edges[::3, ::-1], tables[::3].transpose(0, 2, 1)
    costs = (tables,) if kind == "tables" else (pm.Potts(), tables[:, 0, 1])
    model = pm.MRF(grid.unary.reshape(-1, 2), edges, *costs)
    assert pm.solve(model, "graphcut").energy == pytest.approx(peer_energy(model), rel=1e-12)
    draws = pm.perturb(model, 1, solver="graphcut", rng=0)
    assert draws.values[0] == pytest.approx(-peer_energy(model, draws.noise(0)), rel=1e-12)


def test_a_hub_with_very_many_neighbours():
    unary = np.random.default_rng(0).normal(size=(300_000, 2))
    spokes = np.stack([np.zeros(len(unary) - 1), np.arange(1, len(unary))], axis=1)
    given_hub = [
        unary[0, hub] + (unary[1:] + 3.0 * (np.arange(2) != hub)).min(axis=1).sum() for hub in (0, 1)
    ]
    assert pm.solve(pm.MRF(unary, spokes, weights=3), "graphcut").energy == pytest.approx(min(given_hub))


@pytest.mark.parametrize("shape", [(3, 4), (12,)])
def test_ties_go_to_the_fewest_ones(shape):
    for seed in range(20):
        model = random_binary(np.random.default_rng(seed), "ties", shape)
        labellings, energies = enumerate_model(model)
        fewest = labellings[energies == energies.min()].min(axis=0)
        assert np.array_equal(pm.solve(model, "graphcut").labels.ravel(), fewest)


def test_refusal_names_the_edge():
    with pytest.raises(pm.NotApplicableError, match=r"edge 1 \(2, 1\)"):
        pm.solve(pm.MRF(np.zeros((3, 2)), [(0, 1), (2, 1)], weights=[1, -1]), "graphcut")
    weights = np.ones((2, 3, 3))
    weights[1, 2, 0] = -1e-9
    with pytest.raises(pm.NotApplicableError, match=r"pixel \(2, 0\) along offset \(0, 1\)"):
        pm.perturb(pm.MRF.grid(np.zeros((3, 3, 2)), weights=weights), solver="graphcut")


def test_a_clamped_end_makes_any_edge_submodular():
    model = pm.MRF([[0, 1], [0, 0.5]], [(0, 1)], weights=-2).clamp([0, -1])
    assert pm.solve(model, "graphcut").labels.tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(3,), (700,), (60, 70)])
def test_forced_equal_and_clamped_apart_is_impossible(shape):
    fixed = np.full(shape, -1)
    fixed.flat[0], fixed.flat[-1] = 0, 1
    model = pm.MRF.grid(np.zeros((*shape, 2)), weights=np.inf).clamp(fixed)
    for call in (lambda: pm.solve(model, "graphcut"), lambda: pm.perturb(model, 2, solver="graphcut")):
        with pytest.raises(pm.InfeasibleError, match="no labelling"):
            call()
