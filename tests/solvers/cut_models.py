"""Random binary submodular models, and PyMaxflow's answer to them."""

import maxflow
import numpy as np

import perturbmap as pm
from tests.models import random_edges
from tests.oracles import edge_tables, energies_of

KINDS = ["potts", "strong", "ties", "ising", "tables", "shared", "hard", "huge"]


def submodular_tables(rng, count):
    tables = rng.normal(size=(count, 2, 2))
    lack = tables[:, 0, 0] + tables[:, 1, 1] - tables[:, 0, 1] - tables[:, 1, 0]
    tables[np.arange(count), 0, 1] += np.maximum(lack, 0) * rng.choice([1, 2], count)
    return tables


def random_binary(rng, kind, shape, **layout):
    """On a grid of this shape, or on a random graph with `n_edges`. Labelling all 0 stays possible."""
    if "n_edges" in layout:
        edges = random_edges(rng, shape[0], layout["n_edges"])

        def build(unary, *costs):
            return pm.MRF(unary, edges, *costs)
    else:

        def build(unary, *costs):
            return pm.MRF.grid(unary, *costs, **layout)

    unary = rng.normal(size=(*shape, 2))
    plain = build(unary)
    weights = rng.random(plain.weights.shape)
    if kind == "ties":
        return build(np.rint(unary), pm.Potts(), np.rint(2 * weights))
    if kind == "ising":
        return build(unary, [[-1, 1], [1, -1]], weights)
    if kind == "shared":
        return build(unary, submodular_tables(rng, 1)[0], weights)
    if kind == "tables":
        return build(unary, submodular_tables(rng, plain.n_edges), weights)
    if kind == "hard":
        tables = submodular_tables(rng, plain.n_edges)
        tables[rng.random(len(tables)) < 0.1, 0, 1] = np.inf
        tables[rng.random(len(tables)) < 0.1, 1, 0] = np.inf
        tables[rng.random(len(tables)) < 0.03, 1] = np.inf
        unary[rng.random(shape) < 0.05, 1] = np.inf
        return build(unary - [0, 1], tables, weights)
    if kind == "huge":
        huge, share = rng.choice([1e9, 1e18, np.inf]), rng.choice([0.1, 0.7])
        unary, weights = unary * 1e-3, weights * 1e-3
        unary[rng.random(shape) < share / 2, 1] = huge
        return build(unary, pm.Potts(), np.where(rng.random(weights.shape) < share, huge, weights))
    return build(unary, pm.Potts(), weights * (8 if kind == "strong" else 1))


def peer_energy(model, noise=0.0):
    """The energy of PyMaxflow's labels. Costs must be finite."""
    a, b, c, d = np.reshape(edge_tables(model), (-1, 4)).T
    first, second = model.edges.T
    slope = np.diff(model.unary - noise).ravel()
    np.add.at(slope, first, c - a)
    np.add.at(slope, second, d - c)
    graph = maxflow.Graph[float]()
    nodes = graph.add_nodes(model.n_variables)
    graph.add_edges(first, second, np.maximum(b + c - a - d, 0), np.zeros(len(a)))
    graph.add_grid_tedges(nodes, np.maximum(slope, 0), np.maximum(-slope, 0))
    graph.maxflow()
    return energies_of(model, graph.get_grid_segments(nodes).astype(int)[None], noise)[0]
