"""PyMaxflow and bkgco on a binary case, each used in its fastest way."""

from collections.abc import Callable
from typing import Any

import bkgco
import maxflow
import numpy as np

from bench.cut_cases import Case
from perturbmap._types import Floats

INTEGER_SCALE = 10_000
HARD = 900  # above any node's capacities, and within what bkgco takes once scaled


def slopes_of(case: Case) -> Floats:
    return np.clip(np.diff(case.unary)[..., 0], -HARD, HARD)


class Peers:
    """Edge lists are made here, outside the timings, which favours the peers."""

    def __init__(self, case: Case) -> None:
        model = case.model()
        self.case = case
        self.edges = np.array(model.edges)
        self.inside = model.topology.inside
        self.weights = model.weights[self.inside]
        self.structures = []
        for offset in getattr(model.topology, "offsets", ()):
            structure = np.zeros((3,) * len(offset))
            structure[tuple(np.add(offset, 1))] = 1
            self.structures.append(structure)

    def _graph(self) -> tuple[Any, Any]:
        graph = maxflow.GraphFloat(self.case.n_variables, len(self.edges))
        nodes = graph.add_grid_nodes(self.case.unary.shape[:-1])
        if self.structures:
            for structure, weights in zip(self.structures, self.case.weights, strict=True):
                graph.add_grid_edges(nodes, weights, structure, symmetric=True)
        else:
            graph.add_edges(*self.edges.T, self.weights, self.weights)
        return graph, nodes

    @staticmethod
    def _cut(graph: Any, nodes: Any, added_slopes: Floats) -> Any:
        graph.add_grid_tedges(nodes, added_slopes, 0)
        graph.maxflow()
        return graph.get_grid_segments(nodes)

    def pymaxflow(self, slopes: Floats) -> Any:
        return self._cut(*self._graph(), slopes)

    def integer_weights(self) -> Any:
        scaled = (self.case.weights * INTEGER_SCALE).astype(np.int32)[self.inside]
        return np.stack([scaled, scaled], axis=1)

    def bkgco(self, slopes: Floats, integer_weights: Any) -> Any:
        terminals = np.zeros((slopes.size, 2), np.int32)
        terminals[:, 0] = slopes.ravel() * INTEGER_SCALE
        with bkgco.BKGraph(len(self.edges), dtype=np.int32) as graph:
            graph.add_tweights(terminals)
            graph.add_edges(self.edges, integer_weights)
            graph.maxflow()
            return graph.get_segments()

    def drawers(self) -> dict[str, Callable[[], object]]:
        """Each call makes one more draw. One logistic variate a pixel is all that the labels need."""
        rng, slopes = np.random.default_rng(0), slopes_of(self.case)
        graph, nodes = self._graph()
        self._cut(graph, nodes, slopes)
        last, integer_weights = np.zeros(slopes.shape), self.integer_weights()

        def keeping_flow() -> Any:
            nonlocal last
            before, last = last, rng.logistic(size=slopes.shape)
            return self._cut(graph, nodes, last - before)

        return {
            "PyMaxflow, flow kept": keeping_flow,
            "PyMaxflow, rebuilt": lambda: self.pymaxflow(slopes + rng.logistic(size=slopes.shape)),
            "bkgco, int32": lambda: self.bkgco(slopes + rng.logistic(size=slopes.shape), integer_weights),
        }
