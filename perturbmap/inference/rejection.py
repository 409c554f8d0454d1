"""Algorithm 1 of Balog et al. (2017): clamp one variable after another, and start again on rejection.

Label k follows a prefix with probability exp(B(prefix, k) - B(prefix)), where B is U(alpha) of the clamped
model. With the true B the samples are exact, and a pass succeeds with probability Z exp(-U(alpha)). Here B is
estimated from shared draws, so a bias of order 1 / sqrt(draws) remains and the samples are not called exact.
"""

import math

import numpy as np

from perturbmap._context import Context
from perturbmap._core.base import Run
from perturbmap._errors import NotApplicableError
from perturbmap._types import Indices, Labels
from perturbmap.inference.guide import DrawCounts, Guide, weighted_passes
from perturbmap.inference.results import Samples
from perturbmap.inference.sequential import DRAWS as PILOT_DRAWS
from perturbmap.model import MRF

DRAWS = DrawCounts(most=4096, fewest=256, solved=256)
PILOT_PASSES = 16
LEAST_ACCEPTANCE = 1e-6
# Some ten seconds, in the units of Guide.pass_work.
MAX_WORK_PER_SAMPLE = 2**30


def _sample_range(
    job: tuple[Guide, bytes, float], first: int, count: int, run: Run
) -> tuple[Indices, Labels]:
    guide, key, alpha = job
    passes = np.empty(count, dtype=np.int64)
    labels = np.empty((count, *guide.model.shape), dtype=np.int32)
    guide.oracle(run).rejection_samples(key, first, alpha, round(50 / LEAST_ACCEPTANCE), passes, labels, run)
    return passes, labels


def _refuse_if_hopeless(guide: Guide, alpha: float, context: Context) -> None:
    """Predicts the acceptance rate from the bound and a few weighted passes."""
    model, quiet = guide.model, context.part()
    quiet.progress = False
    pilot = Guide.of(model, PILOT_DRAWS._replace(most=32), quiet, reuse=True, solver=guide.solver)
    log_weights, _ = weighted_passes(pilot, min(PILOT_PASSES, math.ceil(2**25 / pilot.pass_work)), quiet)
    log_z = float(np.logaddexp.reduce(log_weights)) - math.log(len(log_weights))
    with context.run() as run:
        # The pilot's own few draws show a gap that is far too wide, before the many are made.
        bound = pilot.oracle(run).root_bound(0.0)
        if bound - log_z < -2 * math.log(LEAST_ACCEPTANCE):
            bound = guide.oracle(run).root_bound(alpha)
    if min(bound, log_z) == -math.inf:
        raise NotApplicableError("model: the solver found no labelling that its hard constraints allow")
    gap = max(bound - log_z, 0)
    # A pass gets about 1 / (1 + gap) of the way, and a small model soon has every prefix in the cache.
    log_passes = gap - math.log1p(gap)
    log_work = math.log(guide.pass_work) + min(log_passes, model.n_variables * math.log(model.n_labels))
    if gap > -math.log(LEAST_ACCEPTANCE) or log_work > math.log(MAX_WORK_PER_SAMPLE * max(context.effort, 1)):
        raise NotApplicableError(
            f"model: rejection sampling is hopeless, since only about 10^{-gap / math.log(10):.1f} "
            "of its passes would be accepted; use method='sequential' or 'auto'"
        )


def sample(
    model: MRF, n_samples: int, context: Context, alpha: float = 0.0, solver: str | None = None
) -> Samples:
    counts = DrawCounts(*(max(2, round(count * context.effort)) for count in DRAWS))
    guide = Guide.of(model, counts, context, reuse=False, solver=solver)
    _refuse_if_hopeless(guide, alpha, context)
    passes, labels = zip(
        *context.spread(_sample_range, (guide, context.key(), alpha), n_samples, "sample"), strict=True
    )
    return Samples(
        np.concatenate(labels), False, "rejection", n_samples / float(np.concatenate(passes).sum())
    )
