"""What expansion and swap share."""

import math

import numpy as np

from perturbmap._core import moves
from perturbmap._core.base import Run
from perturbmap._errors import NotApplicableError
from perturbmap._types import Labels
from perturbmap.model import MRF
from perturbmap.model.pairwise import may_forbid
from perturbmap.solvers import trws
from perturbmap.solvers.base import Prepared


def _check(model: MRF, method: str, run: Run) -> None:
    breach = moves.find_breach(model._core, method == "swap", run)
    if breach is None:
        return
    slot, a, b, c = breach
    if method == "swap":
        condition = f"E({a},{a}) + E({b},{b}) <= E({a},{b}) + E({b},{a})"
    else:
        condition = f"E({a},{b}) + E({c},{c}) <= E({a},{c}) + E({c},{b})"
    weight = model.weights.flat[slot]
    cause = f" (its weight is {weight:g})" if weight < 0 else ""
    raise NotApplicableError(
        f"{method} needs {condition} for the labels of every edge, but {model.topology.describe(slot)} "
        f"breaks that{cause}; use method='auto'"
    )


def descend(model: MRF, init: Labels | None, method: str, run: Run) -> tuple[Labels, float]:
    """A labelling that no move improves, and its energy."""
    _check(model, method, run)
    labels = np.empty(model.shape, np.int32) if init is None else init.copy()
    energy = moves.solve(model._core, method == "swap", init is not None, labels, run)
    if energy == math.inf:
        # Messages can prove that no labelling is possible, or find one that moves cannot reach.
        labels = trws.solve(model, labels, run).labels
        energy = moves.solve(model._core, method == "swap", True, labels, run)
    return labels, energy


def prepare(model: MRF, method: str, run: Run) -> Prepared:
    start = None
    if may_forbid(model.pairwise, model.weights):
        start, _ = descend(model, None, method, run)
    else:
        _check(model, method, run)
    return Prepared(moves.plan(model._core, method == "swap", start, run), method, exact=False)
