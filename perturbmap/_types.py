"""Type aliases shared by the whole package."""

from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from distributed import Client

Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = Union[int, "np.integer", "np.random.Generator", None]
Workers: TypeAlias = Union[int, "Executor", "Client"]
