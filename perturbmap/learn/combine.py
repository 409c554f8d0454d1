"""Models made of other models: weighted sums on one graph, and unions side by side."""

import math
from collections.abc import Sequence

import numpy as np

from perturbmap._types import Floats, Mask
from perturbmap.model.edge_costs import edge_costs
from perturbmap.model.mrf import MRF, check_model
from perturbmap.model.pairwise import Pairwise, Potts, Tables
from perturbmap.model.topology import Graph, Grid


def _same_graph(a: Graph | Grid, b: Graph | Grid) -> bool:
    return a == b or (isinstance(a, Graph) and isinstance(b, Graph) and np.array_equal(a.edges, b.edges))


def checked_terms(name: str, terms: Sequence[MRF]) -> list[MRF]:
    """The terms on one graph. A term whose edge weights are all 0 may come on any graph of that shape."""
    if not isinstance(terms, Sequence):
        raise TypeError(f"{name} must be a list of models, not {type(terms).__name__}")
    if not terms:
        raise ValueError(f"{name} is empty, but it needs at least one model")
    for k, term in enumerate(terms):
        check_model(term, f"{name}[{k}]")
    paired = [bool(term.weights.any()) for term in terms]
    lead = int(np.argmax(paired))
    first, checked = terms[lead], list(terms)
    for k, term in enumerate(terms):
        if term.unary.shape != first.unary.shape or not np.array_equal(term.label_counts, first.label_counts):
            raise ValueError(
                f"{name}[{k}] and {name}[{lead}] must have the same variables and labels, but their "
                f"label counts differ (their unary costs are {term.unary.shape} and {first.unary.shape})"
            )
        if _same_graph(term.topology, first.topology):
            continue
        if paired[k]:
            raise ValueError(
                f"{name}[{k}] is on another graph than {name}[{lead}]; give all terms the same edges or "
                "offsets, with a weight of 0 where a term has no edge"
            )
        checked[k] = MRF._unchecked(
            first.topology, term.unary, Potts(), np.zeros(first.weights.shape), first.uneven_counts
        )
    return checked


def is_shared(pairwise: Pairwise) -> bool:
    return not isinstance(pairwise, Tables) or pairwise.start is None


def shared_table(model: MRF) -> Floats | None:
    pairwise = model.pairwise
    if isinstance(pairwise, Tables):
        return pairwise.values if pairwise.start is None else None
    return pairwise.table(model.n_labels)


def used_pairs(model: MRF) -> Mask:
    """(n_edges, K, K): the pairs of labels that each edge's ends have."""
    used = np.arange(model.n_labels) < model.label_counts.ravel()[model.edges][:, :, None]
    return used[:, 0, :, None] & used[:, 1, None, :]


def with_edge_costs(like: MRF, unary: Floats, costs: Floats) -> MRF:
    """A model on the graph of `like` with these (n_edges, K, K) costs."""
    inside = like.topology.inside
    start = np.zeros(inside.shape, np.int64)
    if like.uneven_counts is None:
        values, start[inside] = costs.ravel(), np.arange(len(costs)) * like.n_labels**2
    else:
        used = used_pairs(like)
        sizes = used.sum(axis=(1, 2))
        values, start[inside] = costs[used], np.cumsum(sizes) - sizes
    return MRF._unchecked(
        like.topology, unary, Tables(values, start), inside.astype(np.float64), like.uneven_counts
    )


def _weighted_sum(shape: tuple[int, ...], parts: Sequence[Floats], factors: Floats) -> Floats:
    """+inf stays +inf, whatever its factor."""
    total = np.zeros(shape)
    for part, factor in zip(parts, factors, strict=True):
        total += (
            factor * part if factor > 0 else np.multiply(part, factor, out=part.copy(), where=part < math.inf)
        )
    return total


def _multiples(arrays: Sequence[Floats], base: Floats) -> Floats | None:
    """The factors that turn `base` into each array, if all are finite and there are such."""
    if not all(np.isfinite(array).all() for array in arrays) or not base.any():
        return None
    peak = np.argmax(np.abs(base))
    factors = np.array([array.flat[peak] / base.flat[peak] for array in arrays])
    fits = (np.allclose(a, c * base, rtol=1e-15, atol=0) for a, c in zip(arrays, factors, strict=True))
    return factors if all(fits) else None


class Combination:
    """Weighted sums of terms on one graph, in the most compact pairwise form that the terms allow.

    Terms whose V agree up to a factor keep that V, so Potts stays Potts. Terms whose edge weights agree
    up to a factor share one table. Only what differs in both needs a table for each edge.
    """

    def __init__(self, terms: Sequence[MRF]) -> None:
        self.terms = terms
        self.unary_terms = [k for k, term in enumerate(terms) if term.unary.any()]
        self.pair_terms = [k for k, term in enumerate(terms) if term.weights.any()]
        self.pairwise: Pairwise | None = None
        self.weights: Floats | None = None
        self.factors = np.ones(len(self.pair_terms))
        paired = [terms[k] for k in self.pair_terms]
        kinds = [term.pairwise for term in paired] or [Potts()]
        if not isinstance(kinds[0], Tables) and len(set(kinds)) == 1:
            self.pairwise = kinds[0]
            return
        tables = [table for term in paired if (table := shared_table(term)) is not None]
        if len(tables) < len(paired):
            return
        lead = int(np.argmin([isinstance(kind, Tables) for kind in kinds]))
        factors = _multiples(tables, tables[lead])
        if factors is not None and all(
            c > 0 or term.weights.max() < math.inf for c, term in zip(factors, paired, strict=True)
        ):
            self.pairwise, self.factors = kinds[lead], factors
            return
        base = paired[0].weights
        if (factors := _multiples([term.weights for term in paired], base)) is not None:
            peak = base.flat[np.argmax(np.abs(base))]
            self.weights, self.factors = base / peak, factors * peak

    def model(self, theta: Floats) -> MRF:
        first, paired = self.terms[0], [self.terms[k] for k in self.pair_terms]
        parts = [self.terms[k].unary for k in self.unary_terms]
        unary = _weighted_sum(first.unary.shape, parts, theta[self.unary_terms])
        factors, square = theta[self.pair_terms] * self.factors, (first.n_labels, first.n_labels)
        if self.pairwise is not None:
            weights = _weighted_sum(first.weights.shape, [term.weights for term in paired], factors)
            return first._replace(unary=unary, pairwise=self.pairwise, weights=weights)
        if self.weights is not None:
            tables = [table for term in paired if (table := shared_table(term)) is not None]
            pairwise = Tables(_weighted_sum(square, tables, factors))
            return first._replace(unary=unary, pairwise=pairwise, weights=self.weights)
        costs = _weighted_sum((first.n_edges, *square), [edge_costs(term) for term in paired], factors)
        return with_edge_costs(first, unary, costs)


def side_by_side(models: Sequence[MRF]) -> MRF:
    """The disjoint union of models that have the same largest label count."""
    sizes = np.array([model.n_variables for model in models])
    starts = (np.cumsum(sizes) - sizes).astype(np.int32)
    edges = np.concatenate([model.edges + start for model, start in zip(models, starts, strict=True)])
    unary = np.concatenate([model.unary.reshape(-1, model.n_labels) for model in models])
    weights = np.concatenate([model.weights[model.topology.inside] for model in models])
    counts = None
    if any(model.uneven_counts is not None for model in models):
        counts = np.concatenate([model.label_counts.ravel() for model in models])
    shared = all(_same_shared(model.pairwise, models[0].pairwise) for model in models)
    pairwise = models[0].pairwise if shared else Potts()
    union = MRF._unchecked(Graph((len(unary),), edges), unary, pairwise, weights, counts)
    if shared:
        return union
    return with_edge_costs(union, unary, np.concatenate([edge_costs(model) for model in models]))


def _same_shared(a: Pairwise, b: Pairwise) -> bool:
    if isinstance(a, Tables) and isinstance(b, Tables):
        return is_shared(a) and is_shared(b) and np.array_equal(a.values, b.values)
    return a == b
