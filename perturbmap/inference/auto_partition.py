"""The default bracket on ln Z: each step runs only if the side that it serves is still loose."""

import math

from perturbmap._context import Context
from perturbmap.inference import ais, exact, mean_field, minibucket, variational, weights
from perturbmap.inference.bounds import bound_above
from perturbmap.inference.bracket import Bracket
from perturbmap.inference.chains import LANES
from perturbmap.inference.results import LogPartition
from perturbmap.model import MRF
from perturbmap.solvers.exact import is_cheap

EXACT_CELLS_PER_EFFORT = 2**29
# Whether a random bound is computed depends on the earlier ones, so each gets its share in advance.
N_RANDOM_BOUNDS = 6
DRAWN_LABELS_PER_EFFORT = 2**25
DRAWS_PER_EFFORT = 2**12
PERTURBED_LABELS_PER_EFFORT = 2**21
# How far the narrowest mini-buckets may overrun their budget.
OVERRUN = 4
NARROW = 2.0
# The perturbation bound is hardly ever nearer to ln Z than this, in nats per variable.
PERTURBATION_GAP = 0.01


def _count(wanted: float, least: int, most: float) -> int:
    return math.ceil(max(least, min(wanted, most, 2**24)))


def _sample_envelope(bracket: Bracket, envelope: minibucket.Envelope, context: Context) -> bool:
    """Says whether the weights were even enough for their mean to be trusted."""
    n_draws = DRAWN_LABELS_PER_EFFORT * context.effort / envelope.model.unary.size
    log_weights = envelope.draw(_count(n_draws, minibucket.BATCH, DRAWS_PER_EFFORT * context.effort), context)
    risk, average = context.failure_probability, weights.average(log_weights)
    bracket.reduce_upper(envelope.bound, "minibucket")
    bracket.reduce_upper(weights.bound_above(log_weights, envelope.ceiling, risk), "minibucket_sampling")
    bracket.raise_lower(weights.bound_below(log_weights, risk), "minibucket_sampling", average)
    return average.relative_error < 0.3


def log_partition(model: MRF, context: Context) -> LogPartition:
    if is_cheap(model, EXACT_CELLS_PER_EFFORT * context.effort):
        return exact.log_partition(model, context)
    bracket, step = Bracket(), context.part(risk=1 / N_RANDOM_BOUNDS)
    envelope, even = None, False
    if minibucket.least_entries(model) <= OVERRUN * minibucket.entry_budget(model, max(context.effort, 1)):
        envelope = minibucket.fit(model, step)
        even = _sample_envelope(bracket, envelope, step)
    if bracket.width < NARROW:
        return bracket.result("auto", context)

    samples = ais.exact_samples(model, LANES, step)
    if envelope and samples is not None:
        bound = weights.bound_by_reciprocals(envelope.weigh(samples, step), step.failure_probability)
        bracket.reduce_upper(bound, "reverse_sampling")
    del envelope
    if not even and bracket.width >= NARROW:
        field = mean_field.fit(model, step)
        variational.raise_lower(bracket, model, field, step)
        schedule, n_batches = ais.plan(model, field.probabilities, step)
        ais.raise_lower(bracket, schedule, n_batches, step)
        if samples is not None:
            ais.reduce_upper(bracket, schedule, samples, step)

    if bracket.width > NARROW + PERTURBATION_GAP * model.n_variables:
        n_draws = _count(
            PERTURBED_LABELS_PER_EFFORT * context.effort / model.unary.size, 1, 64 * context.effort
        )
        bracket.reduce_upper(bound_above(model, n_draws, 0.0, "auto", step).bound, "perturb")
    return bracket.result("auto", context)
