from perturbmap._core.base import Run
from perturbmap._types import Labels
from perturbmap.model import MRF
from perturbmap.solvers.base import Prepared, Solution


def solve(model: MRF, init: Labels | None, run: Run) -> Solution:
    raise NotImplementedError


def prepare(model: MRF, wanted: int, run: Run) -> Prepared:
    raise NotImplementedError
