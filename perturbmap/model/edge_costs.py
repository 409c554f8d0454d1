"""Each edge's weight times its table, written out."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from perturbmap._types import Floats, Indices
from perturbmap.model.limits import MAX_UNARY_ENTRIES, check_limit
from perturbmap.model.pairwise import Quadratic, Tables

if TYPE_CHECKING:
    from perturbmap.model.mrf import MRF


def _weighted(weights: Floats, values: Floats) -> Floats:
    """The product, in which 0 * inf is 0."""
    costs = np.zeros(np.broadcast_shapes(weights.shape, values.shape))
    return np.multiply(weights, values, out=costs, where=(weights != 0) & (values != 0))


class EdgeCosts:
    """The costs of a model's edges, numbered as in `MRF.edges`."""

    def __init__(self, model: MRF) -> None:
        inside, self._pairwise = model.topology.inside, model.pairwise
        self._weights = model.weights[inside]
        start = self._pairwise.start if isinstance(self._pairwise, Tables) else None
        self._start = None if start is None else start[inside]
        self._n_labels, self._even = model.n_labels, model.uneven_counts is None
        shapes = np.int64(model.n_labels) if self._even else model.label_counts[model.edges].astype(np.int64)
        self.rows, self.columns = np.broadcast_to(shapes, (len(self._weights), 2)).T

    def at(self, edge: Indices, a: ArrayLike, b: ArrayLike) -> Floats:
        """The costs of edges whose ends have the labels a and b. The three broadcast."""
        pairwise, a, b = self._pairwise, np.asarray(a), np.asarray(b)
        if not isinstance(pairwise, Tables):
            distances = np.abs(a - b, dtype=np.float64)
            values = np.minimum(distances**2 if isinstance(pairwise, Quadratic) else distances, pairwise.cap)
        elif self._start is None:
            values = pairwise.values[a, b]
        else:
            values = pairwise.values[self._start[edge] + a * self.columns[edge] + b]
        return _weighted(self._weights[edge], values)

    def cells(self, edges: slice = slice(None)) -> tuple[Indices, Indices, Indices]:
        """The edge and the two labels of every entry of these edges' tables, row-major and end to end."""
        sizes = self.rows[edges] * self.columns[edges]
        edge = np.repeat(np.arange(*edges.indices(len(self.rows))), sizes)
        cell = np.arange(len(edge)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        a, b = np.divmod(cell, self.columns[edge])
        return edge, a, b

    def square(self) -> Floats:
        """(n_edges, K, K). An end's last label stands for those that it lacks."""
        n_edges, k = len(self.rows), self._n_labels
        check_limit("a table for each edge", n_edges * k * k, "entries", MAX_UNARY_ENTRIES)
        edge, a, b = np.ogrid[:n_edges, :k, :k]
        if not self._even:
            return self.at(edge, np.minimum(a, self.rows[edge] - 1), np.minimum(b, self.columns[edge] - 1))
        if isinstance(self._pairwise, Tables) and self._start is not None:
            return _weighted(self._weights[edge], self._pairwise.values.reshape(-1, k, k))
        return self.at(edge, a, b)


def edge_costs(model: MRF) -> Floats:
    """(n_edges, K, K) weighted costs."""
    return EdgeCosts(model).square()
