import numpy as np
from numpy.typing import NDArray

from perturbmap._core.base import Model, Run
from perturbmap._types import Floats

LANES: int

class Kernel:
    def __init__(self, model: Model, reference: Floats | None, run: Run) -> None: ...
    @property
    def binary(self) -> bool: ...
    @property
    def work(self) -> int: ...
    def anneal(
        self,
        state: NDArray[np.uint16],
        betas: Floats,
        key: bytes,
        first_batch: int,
        reverse: bool,
        gaps: Floats | None,
        run: Run,
    ) -> None: ...
