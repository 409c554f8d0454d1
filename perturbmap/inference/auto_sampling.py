"""Marginals and samples of any model: exact where that is affordable, and from chains otherwise."""

import contextlib

from perturbmap._context import Context
from perturbmap._errors import NotApplicableError
from perturbmap.inference import cftp, exact, gibbs
from perturbmap.inference.chains import LANES, budget
from perturbmap.inference.results import Marginals, Samples
from perturbmap.model import MRF
from perturbmap.solvers.exact import is_cheap

WORK_PER_CELL = 8
CFTP_SHARE, CFTP_BATCHES = 0.5, 16


def _cells(model: MRF, context: Context) -> float:
    return budget(model, context.effort) / WORK_PER_CELL


def marginals(model: MRF, edges: bool, context: Context) -> Marginals:
    method = exact if is_cheap(model, _cells(model, context), edges=edges) else gibbs
    result: Marginals = method.marginals(model, edges, context)
    return result


def sample(model: MRF, n_samples: int, context: Context) -> Samples:
    if is_cheap(model, _cells(model, context)):
        return exact.sample(model, n_samples, context)
    # Every batch takes about as long as the pilot, so many samples can afford only a short one.
    share = CFTP_SHARE * min(CFTP_BATCHES * LANES / n_samples, 1)
    with contextlib.suppress(NotApplicableError):
        return cftp.sample(model, n_samples, context.part(effort=share))
    return gibbs.sample(model, n_samples, context)
