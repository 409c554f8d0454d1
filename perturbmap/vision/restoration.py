"""Denoising and inpainting."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perturbmap import _validate
from perturbmap._types import Floats, Mask
from perturbmap.model import MRF, Linear
from perturbmap.model.limits import MAX_LABELS, check_size
from perturbmap.model.topology import Grid
from perturbmap.vision._pixels import box_mean, checked_image, noise_level

_BYTE_LEVELS = 256
_MOST_CHANNELS = 4
_SMOOTHNESS = 2.6  # per unit of noise, shared among a pixel's axes
_EDGE_SLOPE = 0.25  # the slope, in units of noise, at which smoothing halves
_BINARY_SMOOTHNESS = 2.4
_LEAST_IMPULSES = 0.003  # a smaller share of lone black or white pixels is taken for detail


def grey_levels(image: ArrayLike, n_levels: int | None = None) -> Floats:
    """The value that each label of `denoising` stands for.

    If the image holds whole numbers from 0 to 255, label k is the value k. Otherwise, or if `n_levels`
    is given, 256 or that many values are spread evenly from the image's least to its greatest.
    """
    pixels = checked_image("image", image)
    low, high = float(pixels.min()), float(pixels.max())
    if n_levels is not None:
        n_levels = _validate.integer("n_levels", n_levels, 2, MAX_LABELS)
    elif low >= 0 and high < _BYTE_LEVELS and (pixels.dtype.kind != "f" or not np.any(pixels % 1)):
        return np.arange(high + 1)
    return np.linspace(low, high, (n_levels or _BYTE_LEVELS) if low < high else 1)


def is_two_valued(pixels: NDArray[Any]) -> bool:
    low, high = pixels.min(), pixels.max()
    return bool(low < high and np.all((pixels == low) | (pixels == high)))


def _flip_rate(bits: Mask) -> float:
    """From how often a 2x2 block holds an odd number of ones, which a straight edge never causes."""
    n_joined = 1
    for axis in np.flatnonzero(np.array(bits.shape) > 1)[-2:]:
        bits, n_joined = np.diff(bits, axis=int(axis)), 2 * n_joined
    rate = (1 - max(1 - 2 * float(bits.mean()), 0) ** (1 / n_joined)) / 2
    return float(np.clip(rate, 1e-6, 0.4))


def _binary_terms(planes: Floats, known: Mask, levels: Floats) -> tuple[Floats, Floats]:
    """Costs for an image of two values, some of which were flipped."""
    low, high = planes.min(), planes.max()
    rate = float(np.mean([_flip_rate(plane == high) for plane in planes]))
    ends = np.abs(levels - [[low], [high]]).argmin(axis=1)
    costs = np.full((3, len(levels)), math.inf)
    costs[:, ends] = math.log((1 - rate) / rate) * (1 - np.eye(3, 2)) * [[1], [1], [0]]
    n_axes = planes.ndim - 1
    weight = _BINARY_SMOOTHNESS / n_axes / max(ends[1] - ends[0], 1)
    return costs[np.where(known, planes == high, 2)], np.full((n_axes, *planes.shape), weight)


def _local_mean(plane: Floats, known: Mask) -> Floats:
    """A smooth copy, in which each unknown pixel takes the value of the nearest known one."""
    if known.any() and not known.all():
        from scipy import ndimage

        plane = plane[*ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)]
    return box_mean(box_mean(plane, 1), 1)


def _impulses(planes: Floats) -> Mask:
    """Salt and pepper: pixels at the least or greatest value, far from most of their neighbours."""
    from scipy import ndimage

    extreme: Mask = (planes == planes.min()) | (planes == planes.max())
    if extreme.mean() < _LEAST_IMPULSES:
        return np.zeros_like(extreme)
    window = (1,) * (max(planes.ndim - 2, 1)) + (5,) * min(planes.ndim - 1, 2)
    gaps = np.abs(planes - ndimage.median_filter(planes, window))
    usual = np.median(gaps[~extreme]) if not extreme.all() else math.inf
    lone: Mask = extreme & (gaps > max(6 * usual, np.ptp(planes) / 16))
    return lone if lone.mean() >= _LEAST_IMPULSES else np.zeros_like(lone)


def _grey_terms(planes: Floats, known: Mask, levels: Floats, sigma: float | None) -> tuple[Floats, Floats]:
    """Costs for Gaussian noise, and weights that fall where a smooth copy of the image has an edge."""
    step = (levels[-1] - levels[0]) / max(len(levels) - 1, 1) or 1.0
    known = known & ~_impulses(planes)
    values = (planes - levels[0]) / step
    if sigma is None:
        noise = float(np.mean([noise_level(plane, seen) for plane, seen in zip(values, known, strict=True)]))
    else:
        noise = sigma / step
    noise = max(noise, 12**-0.5)  # rounding to the levels is noise too
    costs = np.subtract.outer(values, np.arange(len(levels)))
    costs *= (known / (noise * math.sqrt(2)))[..., None]
    np.square(costs, out=costs)

    smooth = np.stack([_local_mean(plane, seen) for plane, seen in zip(values, known, strict=True)])
    axes = range(1, planes.ndim)
    steps = np.stack([np.diff(smooth, axis=axis, append=smooth.take([-1], axis)) for axis in axes])
    slopes = np.sqrt(np.square(steps).mean(axis=1, keepdims=True))  # the channels share their edges
    weights = _SMOOTHNESS / len(axes) / (noise + slopes / _EDGE_SLOPE)
    return costs, np.broadcast_to(weights, steps.shape)


def denoising(
    image: ArrayLike,
    *,
    sigma: float | None = None,
    n_levels: int | None = None,
    mask: ArrayLike | None = None,
) -> MRF:
    """A model of the clean image. `grey_levels(image, n_levels)[labels]` turns its labels into values.

    The costs are those of Gaussian noise, and neighbours pay |a - b|, less across edges (weighted total
    variation). Salt-and-pepper pixels count as missing. In an image of two values, the noise flips them.

    Parameters
    ----------
    image : any real dtype, with 1 to 3 axes. A third axis of at most 4 entries holds colour channels,
        which share their edges but are not joined.
    sigma : the noise's standard deviation, in the image's units. By default it is estimated.
    n_levels : see `grey_levels`. Time and memory grow with it, and three levels per `sigma` are enough.
    mask : shaped like the image, or like one channel. Where it is 0 the pixel is missing and is filled in.
    """
    pixels = checked_image("image", image)
    if pixels.ndim > 3:
        raise ValueError(
            f"image has shape {pixels.shape}, but it needs 1 to 3 axes; give one channel at a time"
        )
    levels = grey_levels(pixels, n_levels)
    check_size("the denoising model", pixels.size, len(levels))
    coloured = pixels.ndim == 3 and pixels.shape[2] <= _MOST_CHANNELS
    known = np.ones(pixels.shape, bool) if mask is None else checked_image("mask", mask) != 0
    if coloured and known.shape == pixels.shape[:2]:
        known = np.broadcast_to(known[..., None], pixels.shape)
    if known.shape != pixels.shape:
        raise ValueError(f"mask has shape {known.shape}, but the image has shape {pixels.shape}")

    planes, known = (np.moveaxis(x, 2, 0) if coloured else x[None] for x in (pixels, known))
    planes = planes.astype(np.float64)
    if sigma is None and is_two_valued(pixels):
        costs, weights = _binary_terms(planes, known, levels)
    else:
        sigma = None if sigma is None else _validate.number("sigma", sigma, 0)
        costs, weights = _grey_terms(planes, known, levels, sigma)
    if not coloured:
        return MRF.grid(costs[0], Linear(), weights[:, 0])
    within_channel = Grid.checked(pixels.shape, None, None).offsets[:2]
    return MRF.grid(np.moveaxis(costs, 0, 2), Linear(), np.moveaxis(weights, 1, 3), offsets=within_channel)
