"""The public entry to the solvers."""

from numpy.typing import ArrayLike

from perturbmap import _validate
from perturbmap._context import local_run
from perturbmap._types import Workers
from perturbmap.model.mrf import MRF, check_model
from perturbmap.solvers import auto, exact, expansion, graphcut, max_product, qpbo, swap, trws
from perturbmap.solvers.base import Solution, Solver

SOLVERS: dict[str, Solver] = {
    "auto": auto,
    "graphcut": graphcut,
    "expansion": expansion,
    "swap": swap,
    "max_product": max_product,
    "trws": trws,
    "qpbo": qpbo,
    "exact": exact,
}


def solve(
    model: MRF, method: str = "auto", *, init: ArrayLike | None = None, workers: Workers = -1
) -> Solution:
    """Find a labelling of least energy, with a proved lower bound where the method has one.

    Parameters
    ----------
    method : `auto` (any model), `graphcut` (exact for binary submodular or convex costs), `expansion`,
        `swap`, `max_product`, `trws`, `qpbo` or `exact`. A named method that does not apply raises.
    init : a labelling to start from; the result is never worse.
    workers : the number of threads, or -1 for every core. The result does not depend on it.
    """
    check_model(model)
    solver = _validate.choice("method", method, SOLVERS)
    start = None if init is None else model._checked_labels("init", init)
    return solver.solve(model, start, local_run(workers))
