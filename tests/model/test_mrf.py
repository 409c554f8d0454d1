import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import perturbmap as pm
from tests import oracles
from tests.models import random_model

KINDS = [
    (pm.Potts(), lambda a, b: float(a != b)),
    (pm.Linear(), lambda a, b: abs(a - b)),
    (pm.Linear(1.5), lambda a, b: min(abs(a - b), 1.5)),
    (pm.Quadratic(cap=5), lambda a, b: min((a - b) ** 2, 5)),
    (np.arange(16).reshape(4, 4), lambda a, b: 4 * a + b),
]


@pytest.mark.parametrize(("pairwise", "cost"), KINDS)
@pytest.mark.parametrize(
    ("shape", "offsets"),
    [
        ((300,), [(1,), (-3,)]),
        ((4, 5), [(1, 0), (0, 1), (1, -1), (-2, 9)]),
        ((3, 2, 4), [(1, 0, 0), (-1, 1, -2)]),
    ],
)
def test_grid_energy_is_its_definition(pairwise, cost, shape, offsets):
    rng = np.random.default_rng(0)
    unary, weights = rng.normal(size=(*shape, 4)), rng.normal(size=(len(offsets), *shape))
    labels = rng.integers(0, 4, shape)
    terms = [unary[p][labels[p]] for p in np.ndindex(shape)]
    for (d, offset), p in itertools.product(enumerate(offsets), np.ndindex(shape)):
        q = tuple(np.add(p, offset))
        if all(0 <= at < size for at, size in zip(q, shape, strict=True)):
            terms.append(weights[d][p] * cost(labels[p], labels[q]))
        else:
            weights[d][p] = np.nan
    model = pm.MRF.grid(unary, pairwise, weights, offsets=offsets)
    assert model.energy(labels) == pytest.approx(sum(terms), rel=1e-13)
    assert model.n_edges == len(model.edges) == len(terms) - labels.size


def test_graph_energy_with_uneven_labels_and_forbidden_pairs():
    for seed in range(30):
        model = random_model(np.random.default_rng(seed), forbidden=0.1)
        labels, energies = oracles.enumerate_model(model)
        np.testing.assert_allclose(model.energy(labels), energies, atol=1e-12)


def test_offsets_come_faces_first():
    def offsets(ndim, connectivity):
        return pm.MRF.grid(np.zeros((2,) * (ndim + 1)), connectivity=connectivity).topology.offsets

    assert offsets(2, 8) == ((1, 0), (0, 1), (1, 1), (1, -1))
    assert offsets(3, None) == offsets(3, 26)[:3] == ((1, 0, 0), (0, 1, 0), (0, 0, 1))
    both_ways = {tuple(sign * np.array(offset)) for offset in offsets(3, 26) for sign in (1, -1)}
    assert (len(both_ways), len(offsets(3, 18))) == (26, 9)


def test_repeats_add_up_and_a_reversed_edge_transposes():
    model = pm.MRF(np.zeros((2, 2)), [(0, 1), (1, 0), (0, 1)], [[0, 1], [10, 0]])
    assert model.energy([[0, 1], [1, 0]]).tolist() == [12, 21]


def test_tables_per_edge_in_every_form():
    tables = np.arange(18.0).reshape(2, 3, 3)
    unary, edges = [[0, 0], [0, 0, 0], [0]], [(0, 1), (1, 2)]
    for pairwise in (tables, list(tables), [tables[0, :2].tolist(), tables[1, :, :1]]):
        assert pm.MRF(unary, edges, pairwise).energy([1, 2, 0]) == 5 + 15


def test_uneven_costs_in_an_object_array():
    assert pm.MRF(np.array([[1], [2, 3]], dtype=object), []).energy([0, 1]) == 4


def test_zero_times_infinity_is_zero():
    assert pm.MRF(np.zeros((2, 2)), [(0, 1)], weights=np.inf).energy([[0, 0], [0, 1]]).tolist() == [0, np.inf]
    assert pm.MRF(np.zeros((2, 2)), [(0, 1)], [[0, np.inf], [0, 0]], 0).energy([0, 1]) == 0


def test_any_layout_gives_the_answer_of_a_float64_copy():
    rng = np.random.default_rng(0)
    unary, weights = rng.integers(0, 200, (6, 7, 2)), rng.integers(0, 90, (2, 6, 7))
    expected = pm.solve(pm.MRF.grid(unary.astype(float), weights=weights.astype(float)))

    def read_only(array):
        return np.broadcast_to(array, array.shape)

    def strided(array):
        return np.repeat(array, 2, axis=1)[:, ::2]

    forms = [
        np.asfortranarray,
        np.float32,
        np.uint8,
        np.ndarray.tolist,
        read_only,
        strided,
        lambda a: a.astype(">f8"),
    ]
    models = [pm.MRF.grid(form(unary), weights=form(weights)) for form in forms]
    for model in [*models, pm.MRF.grid(np.moveaxis(unary, -1, 0), weights=weights, label_axis=0)]:
        found = pm.solve(model)
        assert found.energy == expected.energy
        assert np.array_equal(found.labels, expected.labels)


def test_a_model_is_immutable_picklable_and_keeps_no_reference():
    unary, edges, tables, weights = (
        np.ones((2, 2)),
        np.array([[0, 1]], np.int32),
        np.ones((1, 2, 2)),
        np.ones(1),
    )
    model = pm.MRF(unary, edges, tables, weights)
    for given in (unary, edges, tables, weights):
        given[...] = 0
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert twin.energy([0, 1]) == 3
        assert not any(
            a.flags.writeable for a in (twin.unary, twin.edges, twin.weights, twin.pairwise.values)
        )
        with pytest.raises(dataclasses.FrozenInstanceError):
            twin.unary = unary


def test_clamp_keeps_the_agreeing_labellings_and_scaled_multiplies():
    model = random_model(np.random.default_rng(1))
    labels, energies = oracles.enumerate_model(model)
    fixed = np.where([1, 0, 0, 1, 0, 1], labels[-1], -1)
    agree = ((labels == fixed) | (fixed < 0)).all(axis=1)
    np.testing.assert_allclose(model.clamp(fixed).energy(labels), np.where(agree, energies, np.inf))
    for factor in (2.5, 0, -1):
        np.testing.assert_allclose(model.scaled(factor).energy(labels), factor * energies, atol=1e-12)
        assert np.array_equal(np.isinf(model.scaled(factor).unary), np.isinf(model.unary))


@pytest.mark.parametrize("place", [(0, 0, 0), (17, 20, 2), (199, 210, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_fault_is_found_anywhere_in_a_large_model(place, dtype):
    where = ", ".join(map(str, place))
    unary = np.ones((200, 211, 3), dtype)
    unary[::7, ::5, 1] = np.inf
    for fault in (np.nan, -np.nan, -np.inf, *(1.0000001e100, -1.0000001e100) * (dtype == np.float64)):
        unary[place] = fault
        with pytest.raises(ValueError, match=rf"unary\[{where}\] is"):
            pm.MRF.grid(unary)
    unary[place] = -1e100 if dtype == np.float64 else 0
    assert np.array_equal(pm.MRF.grid(unary).unary, unary)
    unary[place[:2]] = np.inf
    with pytest.raises(pm.InfeasibleError, match=rf"unary\[{place[0]}, {place[1]}\]"):
        pm.MRF.grid(unary)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", ">i4", "i8", "u8", ">i8", "f8"])
def test_indices_of_any_type_are_read_and_checked(dtype):
    edges = np.column_stack([np.arange(99), np.arange(1, 100)]).astype(dtype)
    for form in (np.array, np.asfortranarray):
        model = pm.MRF(np.zeros((100, 2)), form(edges))
        assert np.array_equal(model.edges, edges)
        assert model.energy((np.arange(200) // 2 % 2).astype(dtype)[::2]) == 99
    for wrong in (100, -1, 2**32 + 1 if edges.itemsize == 8 else 127, 70):
        edges[70, 1] = np.array(wrong).astype(dtype)
        with pytest.raises(ValueError, match=r"edges\[70"):
            pm.MRF(np.zeros((100, 2)), edges)


def test_unaligned_costs_are_read():
    unary = np.frombuffer(b"." + np.arange(12.0).tobytes(), offset=1).reshape(2, 3, 2)
    assert pm.MRF.grid(unary).unary.ravel().tolist() == list(range(12))


ZEROS = np.zeros((3, 2))
GRID = pm.MRF.grid(np.zeros((2, 3, 2)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.MRF([[0, 0], [0, np.nan]], []), r"unary\[1, 1\] is nan"),
        (lambda: pm.MRF([[0], [-np.inf, 0]], []), r"unary\[1, 0\] is -inf"),
        (lambda: pm.MRF([[0, 1e300]], []), r"unary\[0, 1\].*limited"),
        (lambda: pm.MRF([[0, 0], [np.inf, np.inf]], []), r"unary\[1\].*no labelling"),
        (lambda: pm.MRF(np.zeros((0, 2)), []), "0 variables"),
        (lambda: pm.MRF(np.zeros((2, 2, 2)), []), "MRF.grid"),
        (lambda: pm.MRF(ZEROS, [(0, 1), (1, 3)]), r"edges\[1, 1\] is 3"),
        (lambda: pm.MRF(ZEROS, [(-1, 1)]), r"edges\[0, 0\] is -1"),
        (lambda: pm.MRF(ZEROS, [(0, 2**32 + 1)]), r"edges\[0, 1\]"),
        (lambda: pm.MRF(ZEROS, [(0, 1.5)]), r"edges\[0, 1\].*integer"),
        (lambda: pm.MRF(ZEROS, [(0, 1), (2, 2)]), r"edges\[1\].*self-loop"),
        (lambda: pm.MRF(ZEROS, np.zeros((2, 5), int)), "transpose"),
        (lambda: pm.MRF(ZEROS, [(0, 1), (1, 2)], weights=[1, np.nan]), r"weights\[1\] is nan"),
        (lambda: pm.MRF(ZEROS, [(0, 1)], weights=[1, 2]), "weights has shape"),
        (lambda: pm.MRF(ZEROS, [(0, 1)], np.zeros((3, 3))), "pairwise has shape"),
        (lambda: pm.MRF(ZEROS, [(0, 1)], [[0, np.inf], [0, 0]], -1), r"weights\[0\].*-inf"),
        (lambda: pm.MRF(ZEROS, [(0, 1)], [[[0, -1], [0, 0]]], np.inf), r"weights\[0\].*-inf"),
        (lambda: pm.MRF([[0], [0, 0]], [(0, 1)], [[[0], [0]]]), r"pairwise\[0\].*transpose"),
        (lambda: pm.MRF([[0], [0, 0]], [(0, 1)], [[[0, np.nan]]]), r"pairwise\[0\]\[0, 1\] is nan"),
        (lambda: pm.MRF.grid(np.zeros((4, 5, 2)), weights=np.ones((2, 5, 4))), "transpose"),
        (lambda: pm.MRF.grid(GRID.unary, weights=pm.contrast_weights(np.ones((2, 3, 3)))), "channel_axis"),
        (lambda: pm.MRF.grid(np.zeros((4, 5, 2)), connectivity=6), "connectivity is 6"),
        (lambda: pm.MRF.grid(np.zeros((4, 5, 2)), offsets=[(0, 1), (0, 0)]), r"offsets\[1\].*self-loop"),
        (lambda: pm.MRF.grid(np.zeros((4, 5, 2)), label_axis=3), "label_axis"),
        (lambda: pm.MRF.grid(np.broadcast_to(0.0, (10**5, 10**5, 2))), "limit"),
        (lambda: pm.MRF.grid(np.ma.masked_equal(np.eye(2), 1)), "masked"),
        (lambda: pm.Linear(-1), "cap"),
        (lambda: GRID.energy([[0, 0, 0], [0, 2, 0]]), r"labels\[1, 1\] is 2"),
        (lambda: GRID.energy(np.zeros((3, 2), int)), "transpose"),
        (lambda: GRID.clamp(np.zeros((2, 3))).clamp(np.ones((2, 3))), r"labels\[0, 0\].*no labelling"),
        (lambda: GRID.clamp(np.zeros((2, 3))).scaled(-1), "-inf"),
        (lambda: GRID.scaled(np.nan), "factor"),
    ],
)
def test_bad_values_are_refused_by_name_and_place(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.MRF([["a", "b"]], []), "unary"),
        (lambda: pm.MRF(ZEROS + 1j, []), "unary"),
        (lambda: pm.MRF(ZEROS, None), "edges"),
        (lambda: pm.MRF(ZEROS, [], "potts"), "pairwise"),
        (lambda: pm.MRF(ZEROS, [], pm.Potts), r"Potts\(\)"),
        (lambda: pm.MRF.grid(GRID.unary, connectivity=4.0), "connectivity"),
        (lambda: pm.MRF.grid(GRID.unary, connectivity=[4]), "connectivity"),
        (lambda: pm.MRF.grid(GRID.unary, label_axis=-1.0), "label_axis"),
        (lambda: pm.solve(GRID, workers=True), "workers"),
        (lambda: pm.solve(ZEROS), "model"),
        (lambda: pm.perturb(GRID, 2.5), "n_draws"),
        (lambda: pm.perturb(GRID, rng="seed"), "rng"),
    ],
)
def test_wrong_types_are_refused_by_name(build, message):
    with pytest.raises(TypeError, match=message):
        build()
