from typing import Any

from numpy.typing import NDArray

from perturbmap._core.base import Run
from perturbmap._types import Floats, Labels

def unary(given: NDArray[Any], run: Run) -> tuple[Floats, bool]: ...
def weights(
    given: NDArray[Any],
    shape: tuple[int, ...],
    grid_layout: tuple[None, tuple[int, ...], Labels] | None,
    run: Run,
) -> tuple[Floats, bool]: ...
def is_faulty(costs: Floats, run: Run) -> bool: ...
def indices(given: NDArray[Any], limit: int, run: Run) -> Labels | None: ...
def has_self_loop(edges: Labels, run: Run) -> bool: ...
