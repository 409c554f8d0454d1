"""Roof duality against enumeration, elimination and thinqpbo."""

import math

import numpy as np
import pytest

import perturbmap as pm
from perturbmap._errors import InfeasibleError, NotApplicableError
from tests.models import glass, random_edges, random_model
from tests.oracles import edge_tables, energies_of, enumerate_model, least_energy


def small_models(count):
    rng = np.random.default_rng(0)
    for k in range(count):
        yield random_model(rng, 9, 2, 20, forbidden=0.2 * (k % 2))
        yield pm.MRF(
            np.round(rng.normal(size=(8, 2))), random_edges(rng, 8, 16), weights=rng.integers(-2, 3, 16)
        )
        shape = [(9,), (3, 3), (2, 2, 2)][k % 3]
        offsets = rng.integers(-2, 3, (4, len(shape)))
        offsets[~offsets.any(axis=1), -1] = 1
        unary, table = rng.normal(size=(*shape, 2)), rng.normal(size=(2, 2))
        yield pm.MRF.grid(unary, table, 3 * rng.normal(size=(4, *shape)), offsets=offsets)


def test_bounds_and_persistent_labels_hold():
    rng, left_open = np.random.default_rng(1), 0
    for model in small_models(100):
        init = rng.integers(0, model.label_counts) if rng.random() < 0.5 else None
        found, (labels, energies) = pm.solve(model, "qpbo", init=init), enumerate_model(model)
        assert found.energy == pytest.approx(energies_of(model, found.labels.reshape(1, -1))[0], abs=1e-10)
        assert found.energy < math.inf
        assert init is None or found.energy <= model.energy(init) + 1e-12
        assert found.lower_bound <= energies.min() + 1e-10
        assert not found.optimal or found.energy <= energies.min() + 1e-10
        agreeing = (labels == found.labels.ravel())[:, found.persistent.ravel()].all(axis=1)
        assert energies[agreeing].min() <= energies.min() + 1e-10
        left_open += not found.persistent.all()
    assert left_open > 20


def test_draws_are_certified():
    for model in small_models(20):
        draws = pm.perturb(model, 3, solver="qpbo", keep_labels=True, rng=0)
        for m, labels in enumerate(draws.labels):
            noise = draws.noise(m)
            assert draws.values[m] == pytest.approx(-energies_of(model, labels.reshape(1, -1), noise)[0])
            assert draws.values[m] - 1e-9 <= -least_energy(model, noise) <= draws.upper_values[m] + 1e-9
            alone = pm.solve(model._replace(unary=model.unary - noise), "qpbo")
            assert draws.upper_values[m] == pytest.approx(-alone.lower_bound, abs=1e-9)


@pytest.mark.parametrize(("shape", "strength"), [((40, 50), 0.7), ((40, 50), 2), ((9, 10, 11), 0.5)])
def test_agrees_with_thinqpbo(shape, strength):
    thinqpbo = pytest.importorskip("thinqpbo")
    model, peer = glass(shape, strength, mixed=True), thinqpbo.QPBODouble()
    peer.add_node(model.n_variables)
    for i, costs in enumerate(model.unary.reshape(-1, 2)):
        peer.add_unary_term(i, *costs)
    for (i, j), table in zip(model.edges, edge_tables(model), strict=True):
        peer.add_pairwise_term(i, j, *table.ravel())
    peer.solve()
    expected = np.array([peer.get_label(i) for i in range(model.n_variables)]).reshape(shape)
    found = pm.solve(model, "qpbo")
    assert found.lower_bound == pytest.approx(peer.compute_twice_lower_bound() / 2, 1e-10)
    assert np.array_equal(np.where(found.persistent, found.labels, -1), np.maximum(expected, -1))


def test_the_completion_is_close_to_the_optimum():
    model = glass((150, 12), 3, mixed=True)
    found, least = pm.solve(model, "qpbo"), pm.solve(model, "exact").energy
    assert found.persistent.mean() < 0.3
    assert least <= found.energy <= least + 0.02 * abs(least)


def test_models_without_frustration_are_solved():
    rng = np.random.default_rng(0)
    checkerboard = pm.MRF.grid(np.zeros((30, 30, 2)), weights=-rng.random((2, 30, 30)))
    for model in (glass((30, 30), 2), checkerboard, pm.MRF.grid(np.ones((3, 3, 1))), pm.MRF([[1, 0]], [])):
        found = pm.solve(model, "qpbo")
        assert found.optimal
        assert found.persistent.all()


def test_hard_constraints_are_met_or_proved_impossible():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(150):
        tables = rng.normal(size=(18, 2, 2))
        tables[np.arange(18), rng.integers(2, size=18), rng.integers(2, size=18)] = math.inf
        model = pm.MRF(rng.normal(size=(9, 2)), random_edges(rng, 9, 18), tables)
        outcomes.add(possible := least_energy(model) < math.inf)
        if possible:
            assert pm.solve(model, "qpbo").energy < math.inf
        else:
            with pytest.raises(InfeasibleError):
                pm.solve(model, "qpbo")
    assert len(outcomes) == 2


def test_three_labels_are_refused():
    with pytest.raises(NotApplicableError, match="this model has 3"):
        pm.solve(pm.MRF(np.zeros((2, 3)), []), "qpbo")
