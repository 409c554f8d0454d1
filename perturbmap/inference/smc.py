"""Sequential Monte Carlo (Del Moral et al. 2006): annealing with resampling, which gives an unbiased Z."""

import math

from perturbmap._context import Context
from perturbmap._types import Floats, Labels
from perturbmap.inference import annealing, mean_field, weights
from perturbmap.inference.bracket import Bracket
from perturbmap.inference.chains import LANES
from perturbmap.inference.results import LogPartition
from perturbmap.model import MRF

# Particles of one island share ancestors, so only the spread between islands shows the error.
FEW_ISLANDS, MANY_ISLANDS = 4, 16
LONG_ENOUGH = 2**10
MAX_BATCHES = 64


def run_islands(model: MRF, n_islands: int, context: Context, *, keep: bool = False) -> tuple[Floats, Labels]:
    sweeps = annealing.chain_sweeps(model, context.effort) / LANES / n_islands
    n_batches = math.ceil(min(sweeps / max(LONG_ENOUGH, model.n_variables), MAX_BATCHES))
    schedule = annealing.plan(
        model, mean_field.fit(model, context).probabilities, sweeps / n_batches, context
    )
    return annealing.islands(schedule, n_islands, n_batches, context, keep=keep)


def log_partition(model: MRF, context: Context) -> LogPartition:
    affordable = annealing.chain_sweeps(model, context.effort) / LANES / LONG_ENOUGH
    n_islands = int(min(max(affordable, FEW_ISLANDS), MANY_ISLANDS))
    estimates = weights.log_mean(run_islands(model, n_islands, context)[0])
    bracket = Bracket()
    bracket.raise_lower(
        weights.bound_below(estimates, context.failure_probability), "smc", weights.average(estimates)
    )
    return bracket.result("smc", context)
