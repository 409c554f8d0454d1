"""Steps that the image models share."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perturbmap import _validate

Planes: TypeAlias = NDArray[np.float32]  # (channels, *shape)

_QUARTILE_OF_NORMAL = 0.6745


def checked_image(name: str, image: ArrayLike) -> NDArray[Any]:
    """`image` as a finite real array with some pixels. It may be the caller's own memory."""
    pixels = _validate.real_array(name, image)
    if pixels.size == 0 or pixels.ndim == 0:
        raise ValueError(f"{name} has shape {pixels.shape}, but it needs some pixels")
    if pixels.dtype.kind == "f":
        _validate.refuse(name, pixels, ~np.isfinite(pixels), "it must be finite")
    return pixels


def spread_out(n_items: int, most: int) -> NDArray[np.int64]:
    """Up to `most` indices below `n_items`, evenly spread but with no period that rows could share."""
    if n_items <= most:
        return np.arange(n_items)
    return np.sort((np.arange(most) * ((math.sqrt(5) - 1) / 2) % 1 * n_items).astype(np.int64))


def unit_planes(channels: NDArray[Any]) -> Planes:
    """A float32 copy in which all but a few outliers lie in [0, 1], whatever the dtype and the units."""
    sample = channels.flat[spread_out(channels.size, 50_000)].astype(np.float64)
    low, high = np.quantile(sample / 2, [0.001, 0.999])
    if low == high:
        low, high = float(channels.min()) / 2, float(channels.max()) / 2
    planes = np.empty(channels.shape, np.float32)
    with np.errstate(over="ignore"):
        for plane, channel in zip(planes, channels, strict=True):
            np.clip((channel / np.float64(2) - low) / (high - low or 1), -16, 16, out=plane)
    return planes


def noise_level(plane: NDArray[Any]) -> float:
    """The standard deviation of white noise, from the median of the finest mixed differences.

    Donoho and Johnstone (1994). Edges and smooth shading hardly change it.
    """
    axes = [axis for axis, size in enumerate(plane.shape) if size > 1]
    if not axes:
        return 0.0
    corners = np.unravel_index(
        spread_out(math.prod(max(size - 1, 1) for size in plane.shape), 50_000),
        [max(size - 1, 1) for size in plane.shape],
    )
    detail = np.zeros(len(corners[0]))
    for steps in np.ndindex(*(min(size, 2) for size in plane.shape)):
        values = plane[tuple(corner + step for corner, step in zip(corners, steps, strict=True))]
        detail += (-1.0) ** sum(steps) * values.astype(np.float64)
    return float(np.median(np.abs(detail))) / _QUARTILE_OF_NORMAL / math.sqrt(2 ** len(axes))
