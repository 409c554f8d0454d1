"""Models on which the cut's 16-bit signs, or its rounds over part of a grid, would go wrong if they could."""

import math

import maxflow
import numpy as np
import pytest
from scipy import ndimage

import perturbmap as pm
from tests.models import random_edges

SHAPES = [(15, 17), (61, 67), (13, 14, 15), (900,)]


def build(rng, slopes, weights_of):
    """A one-dimensional shape stands for a random graph."""
    unary = np.stack([np.zeros(slopes.shape), slopes], axis=-1)
    if slopes.ndim == 1:
        return pm.MRF(
            unary, random_edges(rng, slopes.size, 2 * slopes.size), weights=weights_of(2 * slopes.size)
        )
    return pm.MRF.grid(unary, weights=weights_of((slopes.ndim, *slopes.shape)))


def peer_energy(model, noise=0.0):
    costs, weights = (model.unary - noise).reshape(-1, 2), model.weights[model.topology.inside].ravel()
    graph = maxflow.Graph[float]()
    nodes = graph.add_nodes(len(costs))
    graph.add_edges(*model.edges.T, weights, weights)
    graph.add_grid_tedges(nodes, costs[:, 1], costs[:, 0])
    graph.maxflow()
    labels = graph.get_grid_segments(nodes).astype(int)
    return math.fsum([*costs[nodes, labels], *weights[np.diff(labels[model.edges])[:, 0] != 0]])


def assert_exact(model, tolerance, n_draws=3):
    best = pm.solve(model, "graphcut")
    assert best.optimal
    assert best.energy == pytest.approx(peer_energy(model), abs=tolerance, rel=0)
    draws = pm.perturb(model, n_draws, solver="graphcut", rng=0)
    for m in (0, n_draws - 1):
        expected = pytest.approx(-peer_energy(model, draws.noise(m)), abs=tolerance, rel=0)
        assert draws.values[m] == expected
        assert draws.upper_values[m] == expected


@pytest.mark.parametrize("shape", SHAPES)
def test_ties_that_only_the_last_digits_break(shape):
    rng = np.random.default_rng(0)
    slopes = 1e4 * rng.integers(-3, 4, shape) + rng.normal(size=shape)
    assert_exact(build(rng, slopes, lambda size: 1e4 * rng.integers(0, 2, size) + rng.random(size)), 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_costs_far_beyond_sixteen_bits(shape):
    rng = np.random.default_rng(1)
    strong = rng.random(shape) < 0.3
    slopes = rng.normal(size=shape) * np.where(strong, 300, 1)
    assert_exact(
        build(rng, slopes, lambda size: rng.random(size) * np.where(rng.random(size) < 0.02, 300, 1)), 1e-8
    )


@pytest.mark.parametrize(("shape", "connectivity"), [((270, 301), 4), ((150, 171), 8), ((41, 42, 43), 6)])
def test_a_picture_that_is_hard_in_places(shape, connectivity):
    rng = np.random.default_rng(2)
    blobs = ndimage.gaussian_filter(rng.normal(size=shape), min(shape) / 12)
    slopes = 30 * np.sign(blobs) * (np.abs(blobs) > 0.3 * blobs.std()) + rng.normal(size=shape)
    plain = pm.MRF.grid(np.stack([np.zeros(shape), slopes], axis=-1), connectivity=connectivity)
    model = pm.MRF.grid(
        plain.unary, weights=24 / connectivity * rng.random(plain.weights.shape), connectivity=connectivity
    )
    assert_exact(model, 1e-7, n_draws=11)


@pytest.mark.parametrize("shape", [(90, 110), (19, 20, 21)])
def test_scribbles_with_no_evidence_between_them(shape):
    rng, slopes = np.random.default_rng(4), np.zeros(shape)
    slopes[2, 3:-3], slopes[-6:-3, 5:9] = 1e3, -1e3
    assert_exact(build(rng, slopes, lambda size: np.round(rng.random(size), 1)), 1e-8)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((301, 283), {}),
        ((150, 143), {"connectivity": 8}),
        ((9, 1201), {}),
        ((37, 33, 35), {}),
        ((3, 70, 61), {}),
        ((95, 90), {"offsets": [(0, 1), (1, 0), (2, -3), (0, 2)]}),
        ((5001,), {"offsets": [(1,), (2,)]}),
    ],
)
@pytest.mark.parametrize("one_way", [False, True])
def test_flow_that_crosses_the_grid_starts_on_coarser_ones(shape, options, one_way):
    rng, unary = np.random.default_rng(5), np.zeros((*shape, 2))
    unary[(*(slice(2, 6),) * len(shape), 0)] = unary[(*(slice(-6, -2),) * len(shape), 1)] = 1e4
    edges = pm.MRF.grid(unary, **options).edges
    tables = np.zeros((len(edges), 2, 2))
    tables[:, 0, 1] = 0.3 + rng.random(len(edges))
    tables[:, 1, 0] = 0.3 + rng.random(len(edges)) if one_way else tables[:, 0, 1]
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(shape)
    graph.add_edges(*edges.T, tables[:, 0, 1], tables[:, 1, 0])
    graph.add_grid_tedges(nodes, unary[..., 1], unary[..., 0])
    if one_way:
        model = pm.MRF.grid(unary, tables, **options)
    else:
        model = pm.MRF(unary.reshape(-1, 2), edges, weights=tables[:, 0, 1])
    alone, shared = (pm.solve(model, "graphcut", workers=workers) for workers in (1, 2))
    assert alone.optimal
    assert alone.energy == pytest.approx(graph.maxflow(), rel=1e-11)
    assert np.array_equal(alone.labels, shared.labels)


def test_a_large_graph_numbered_at_random():
    rng, side = np.random.default_rng(6), 190
    edges = rng.permutation(side**2)[pm.MRF.grid(np.zeros((side, side, 2))).edges]
    edges = edges[rng.random(len(edges)) < 0.9]
    model = pm.MRF(rng.normal(size=(side**2, 2)), edges, weights=3 * rng.random(len(edges)))
    assert_exact(model, 1e-7)
    alone, shared = (pm.perturb(model, 3, rng=1, workers=workers) for workers in (1, 2))
    assert np.array_equal(alone.values, shared.values)


def test_a_complete_graph_and_one_with_hubs():
    rng = np.random.default_rng(3)
    complete = np.transpose(np.triu_indices(280, 1))
    later = np.repeat(np.arange(1, 3000), 2)
    hubs = np.stack([later, (later * rng.random(len(later)) ** 8).astype(int)], axis=1)
    for edges, strength in ((complete, 0.01), (hubs, 2.0)):
        unary = rng.normal(size=(edges.max() + 1, 2))
        assert_exact(pm.MRF(unary, edges, weights=strength * rng.random(len(edges))), 1e-9)
