"""The solver for any model."""

from perturbmap._core.base import Run
from perturbmap._types import Labels
from perturbmap.model import MRF
from perturbmap.solvers import graphcut
from perturbmap.solvers.base import Prepared, Solution


def solve(model: MRF, init: Labels | None, run: Run) -> Solution:
    return graphcut.solve(model, init, run)


def prepare(model: MRF, wanted: int, run: Run) -> Prepared:
    return graphcut.prepare(model, wanted, run)
