"""Weighted mini-bucket (Liu and Ihler 2011): an upper bound on ln Z, and a sampler close to the model."""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from perturbmap._context import Context
from perturbmap._core.base import Run
from perturbmap._core.variational import MiniBuckets
from perturbmap._types import Floats, Labels
from perturbmap.inference.layouts import Family, families
from perturbmap.inference.weights import log_mean
from perturbmap.model import MRF
from perturbmap.model.topology import Grid

ENTRIES_PER_EFFORT = 2**26
ENTRIES_PER_VARIABLE = 200  # on large models, where this gives more
MAX_ENTRIES = 2**29
MAX_CLIQUE = 2**21
MAX_EDGE_ENTRIES = 2**24  # as in the core
OVERRUN = 4  # how far the narrowest layout may exceed the budget
CLIQUE_OVERHEAD = 70  # the fixed cost of a clique, in entries
PASSES = 3
MAX_PASSES = 100
TRIAL_SHARE = 1 / 16
CLOSE_ENOUGH, SETTLED = 0.05, 0.002  # nats
STILL_FALLING = 5e-4  # nats a variable; gains like this earn up to as many passes again
BATCH = 32
_BOUND = attrgetter("bound")


@dataclass(frozen=True)
class Envelope:
    """A distribution q whose weights w = exp(-E) / q have mean Z and never exceed exp(ceiling)."""

    model: MRF
    buckets: MiniBuckets
    ceiling: float
    bound: float  # the least upper bound on ln Z seen, which may be below the ceiling

    def draw(self, count: int, context: Context, labels: Labels | None = None) -> Floats:
        """ln w of independent draws from q, which go into `labels` (count, *shape) if that is given."""
        log_weights = np.empty(count)
        with context.run(count, "draw") as run:
            self.buckets.weigh(context.key(), None, labels, log_weights, run)
        return log_weights

    def weigh(self, labels: Labels, context: Context) -> Floats:
        """ln w of (count, *shape) labellings."""
        log_weights = np.empty(len(labels))
        with context.run() as run:
            self.buckets.weigh(context.key(), labels, None, log_weights, run)
        return log_weights


def entry_budget(model: MRF, effort: float) -> float:
    return min(effort * max(ENTRIES_PER_EFFORT, ENTRIES_PER_VARIABLE * model.n_variables), MAX_ENTRIES)


def least_entries(model: MRF) -> float:
    """The work of the narrowest layout, which has a clique for each edge, counted in entries."""
    allowed = (model.unary < math.inf).reshape(-1, model.n_labels) @ np.ones(model.n_labels, np.float32)
    first, second = allowed.astype(np.float64)[model.edges.T]
    sizes = first * second
    if sizes.max(initial=0) > MAX_EDGE_ENTRIES:
        return math.inf
    return float(sizes.sum() + CLIQUE_OVERHEAD * np.count_nonzero(np.minimum(first, second) > 1))


def is_affordable(model: MRF, effort: float) -> bool:
    return least_entries(model) <= OVERRUN * entry_budget(model, max(effort, 1))


def _widest(model: MRF, family: Family, budget: float, run: Run) -> MiniBuckets:
    n_free = 1 + np.count_nonzero(model.unary < math.inf) - model.n_variables
    size = min(MAX_CLIQUE, budget / 4, 8 * budget * min(1, model.n_labels / n_free))
    while True:
        buckets = MiniBuckets(model._core, *family(max(2, int(size))), run)
        if buckets.n_entries <= budget or size < model.n_labels**2:
            return buckets
        size = min(size, buckets.largest) / max(1.5, buckets.n_entries / budget / 2)
        del buckets


def _tighten(model: MRF, buckets: MiniBuckets, budget: float, run: Run) -> Envelope:
    cost = buckets.n_entries + CLIQUE_OVERHEAD * (model.n_variables + 2 * buckets.n_splits)
    planned = min(max(PASSES, round(PASSES * budget / cost)), MAX_PASSES)
    if not buckets.n_splits or cost > OVERRUN * max(budget, ENTRIES_PER_EFFORT):
        planned = 0
    shift_step, weight_step = 0.9, 2.0
    best = last = buckets.tighten(1.0, weight_step / 2, run)
    for done in range(2, 2 * planned + 1):
        bound = buckets.tighten(shift_step, weight_step, run)
        gain, best, last = last - bound, min(best, bound), bound
        if gain < 0:
            shift_step, weight_step = max(0.8 * shift_step, 0.4), weight_step / 2
        if abs(gain) < SETTLED or (done >= planned and gain < 1 + STILL_FALLING * model.n_variables):
            break
    return Envelope(model, buckets, last, best)


def fit(model: MRF, context: Context) -> Envelope:
    """The tightest envelope that the effort buys. Raises InfeasibleError if it finds that Z is 0.

    Every layout gets a short trial, and the best the whole budget, unless it is already all but exact.
    """
    candidates, budget = families(model), entry_budget(model, context.effort)
    too_large_to_try = (
        TRIAL_SHARE * budget < 4 * model.n_edges * model.n_labels**2 and model.unary.size > 2**14
    )
    finalists = candidates[: 1 if isinstance(model.topology, Grid) else 2]
    with context.run(len(finalists) if too_large_to_try else len(candidates) + 1, "layout") as run:

        def attempt(family: Family, entries: float) -> Envelope:
            envelope = _tighten(model, _widest(model, family, entries, run), entries, run)
            run.advance(1)
            return envelope

        if too_large_to_try:
            return min((attempt(family, budget / len(finalists)) for family in finalists), key=_BOUND)
        trials = ((attempt(family, TRIAL_SHARE * budget), family) for family in candidates)
        trial, family = min(trials, key=lambda pair: pair[0].bound)
        if not trial.buckets.n_splits or trial.bound - log_mean(trial.draw(BATCH, context)) < CLOSE_ENOUGH:
            return trial
        return min(trial, attempt(family, budget), key=_BOUND)
