"""Merges variables that infinite weights force to agree, since no search could change them one at a time."""

import math

import numpy as np

from perturbmap._errors import CONFLICT, InfeasibleError
from perturbmap._types import Indices
from perturbmap.model import MRF
from perturbmap.model.pairwise import Tables
from perturbmap.model.topology import Graph


def _costs_just_to_differ(model: MRF) -> bool:
    pairwise = model.pairwise
    if not isinstance(pairwise, Tables):
        return pairwise.cap > 0
    return pairwise.start is None and np.array_equal(np.sign(pairwise.values), 1 - np.eye(model.n_labels))


def merge_ties(model: MRF) -> tuple[MRF, Indices] | None:
    """A graph with the same finite energies, and each variable's place in it. None if nothing is tied."""
    if model.weights.max(initial=0) < math.inf or not _costs_just_to_differ(model):
        return None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    weights = model.weights[model.topology.inside]
    first, second = model.edges[weights == math.inf].T
    ties = coo_array((np.ones(len(first)), (first, second)), shape=(model.n_variables,) * 2)
    count, places = connected_components(ties, directed=False)
    unary = np.zeros((count, model.n_labels))
    np.add.at(unary, places, model.unary.reshape(-1, model.n_labels))
    if unary.min(axis=1).max() == math.inf:
        raise InfeasibleError(CONFLICT)
    ends = places[model.edges].astype(np.int32)
    kept = ends[:, 0] != ends[:, 1]
    merged = MRF._unchecked(Graph((count,), ends[kept]), unary, model.pairwise, weights[kept], None)
    return merged, places.astype(np.int64)
