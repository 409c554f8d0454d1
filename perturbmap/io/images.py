"""Images in files: whatever Pillow or tifffile decodes, and NumPy arrays."""

import logging
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perturbmap._errors import TooLargeError
from perturbmap.model.limits import check_limit

Pixels: TypeAlias = NDArray[Any]

MAX_PIXELS = 2**27
MAX_SAMPLES = 4 * MAX_PIXELS

_MOST_COLOUR_CHANNELS = 4
_ORIENTATION_TAG = 274
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NUMPY_MAGIC = b"\x93NUM"
_PNG_DEPTH_BYTE = 24


@dataclass(frozen=True, eq=False)
class Picture:
    """An image or a stack of them, upright."""

    name: str
    pixels: Pixels  # (*shape, channels), without alpha and with any palette applied
    alpha: Pixels | None = None
    indices: Pixels | None = None  # into the palette, if there is one
    orientation: int = 1  # the EXIF code of the turn that made it upright

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:-1]

    @property
    def size_text(self) -> str:
        """The size as image viewers give it, width first."""
        return "x".join(map(str, self.shape[::-1]))

    def turned(self, orientation: int) -> "Picture":
        rows, columns = len(self.shape) - 2, len(self.shape) - 1
        flipped = {2: [columns], 3: [rows, columns], 4: [rows], 6: [columns], 7: [rows, columns], 8: [rows]}

        def turn(array: Any) -> Any:
            if array is None:
                return None
            array = array.swapaxes(rows, columns) if orientation in (5, 6, 7, 8) else array
            return np.flip(array, tuple(flipped.get(orientation, [])))

        return Picture(self.name, turn(self.pixels), turn(self.alpha), turn(self.indices), orientation)


def _check_size(name: str, n_pixels: int, n_channels: int = 1) -> None:
    check_limit(name, n_pixels, "pixels", MAX_PIXELS)
    check_limit(name, n_pixels * n_channels, "pixels times channels", MAX_SAMPLES)


def _split_alpha(name: str, samples: Pixels, has_alpha: bool) -> Picture:
    return Picture(name, samples[..., :-1], samples[..., -1]) if has_alpha else Picture(name, samples)


def _read_array(name: str) -> Picture:
    array = np.load(name, mmap_mode="r")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] > _MOST_COLOUR_CHANNELS):
        array = array[..., None]
    if array.ndim not in (3, 4):
        raise ValueError(f"it has shape {array.shape}, which is neither an image nor a stack")
    _check_size(name, math.prod(array.shape[:-1]), array.shape[-1])
    return Picture(name, np.array(array))


@contextmanager
def _tiff_errors_raised() -> Iterator[None]:
    """tifffile only logs a broken chain of pages, and would give part of a stack."""
    errors: list[str] = []

    def record(entry: logging.LogRecord) -> bool:
        if entry.levelno >= logging.ERROR:
            errors.append(entry.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(record)
    try:
        yield
    finally:
        logger.removeFilter(record)
    if errors:
        raise ValueError(f"it is damaged or cut short: {errors[0]}")


def _read_tiff(name: str) -> Picture:
    import tifffile

    with _tiff_errors_raised(), tifffile.TiffFile(name) as tiff:
        parts = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
        if len({(series.shape, series.dtype) for series in parts}) != 1:
            raise ValueError("it holds no image, or several of different sizes or types")
        page, shape, axes = parts[0].keyframe, (len(parts), *parts[0].shape), "I" + parts[0].axes
        sizes = dict(zip(axes, shape, strict=True))
        # ImageJ calls the slices of a plain stack channels, unless it is told otherwise.
        plain_stack = sizes.get("C", 0) > _MOST_COLOUR_CHANNELS and len(axes) == len("ICYX")
        channels = [i for i, axis in enumerate(axes) if axis == "S" or (axis == "C" and not plain_stack)]
        stacked = [
            i for i, axis in enumerate(axes) if axis not in "YX" and i not in channels and shape[i] > 1
        ]
        if len(stacked) > 1:
            raise ValueError(f"it has axes {axes[1:]} of sizes {shape[1:]}; save one stack at a time")
        n_channels = math.prod(shape[i] for i in channels)
        _check_size(name, math.prod(shape) // n_channels, n_channels)
        samples = np.moveaxis(
            np.stack([series.asarray() for series in parts]), channels, range(-len(channels), 0)
        )
        samples = samples.reshape(*(shape[i] for i in stacked), page.imagelength, page.imagewidth, n_channels)
        picture = _split_alpha(name, samples, any(page.extrasamples[-1:]))
        pixels, kinds = picture.pixels, tifffile.PHOTOMETRIC
        if page.photometric == kinds.PALETTE and page.colormap is not None:
            picture = replace(
                picture, pixels=page.colormap.T[pixels[..., 0].astype(int)], indices=pixels[..., 0]
            )
        elif page.photometric == kinds.MINISWHITE and pixels.dtype.kind in "bu":
            picture = replace(picture, pixels=~pixels)
        elif page.photometric == kinds.SEPARATED and pixels.dtype.kind == "u" and pixels.shape[-1] == 4:
            light = ~pixels[..., :3] * (~pixels[..., 3:] / np.iinfo(pixels.dtype).max)
            picture = replace(picture, pixels=light.round().astype(pixels.dtype))
        return picture.turned(int(page.aspage().tags.valueof(_ORIENTATION_TAG, 1)))


def _read_with_pillow(name: str, header: bytes) -> Picture:
    from PIL import Image, UnidentifiedImageError

    try:
        opened = Image.open(name)
    except Image.DecompressionBombError as error:
        raise TooLargeError(f"{name} has more than {MAX_PIXELS:,} pixels, which is the limit") from error
    except UnidentifiedImageError as error:
        raise ValueError("its format is unknown; PNG, JPEG, TIFF and .npy work") from error
    with opened as image:
        _check_size(name, image.width * image.height)
        # The further frames of a camera's JPEG are previews or depth maps.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError("it is an animation; save one frame, or a TIFF stack")
        has_alpha = image.has_transparency_data
        if image.format == "PNG" and header[_PNG_DEPTH_BYTE] == 16 and image.mode in ("RGB", "RGBA", "LA"):
            import imagecodecs  # Pillow would keep only 8 of the 16 bits

            samples = imagecodecs.png_decode(Path(name).read_bytes())
            picture = _split_alpha(name, samples, samples.shape[-1] in (2, 4))
        elif image.mode[0] in "IF":
            picture = Picture(name, np.asarray(image)[..., None])
        else:
            mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * has_alpha
            picture = _split_alpha(name, np.atleast_3d(np.asarray(image.convert(mode))), has_alpha)
            picture = replace(picture, indices=np.asarray(image) if image.mode == "P" else None)
        return picture.turned(image.getexif().get(_ORIENTATION_TAG, 1))


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Decode a file by its content, at its full bit depth. Grey that is stored as colour becomes grey."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        header = file.read(32)
    try:
        with warnings.catch_warnings(action="ignore"):
            if header.startswith(_NUMPY_MAGIC):
                picture = _read_array(name)
            else:
                picture = (
                    _read_tiff(name) if header.startswith(_TIFF_MAGIC) else _read_with_pillow(name, header)
                )
    except (ImportError, MemoryError, TooLargeError):
        raise
    except Exception as error:  # decoders raise all kinds on damaged files
        raise ValueError(f"{name} cannot be read as an image: {error}") from error
    pixels = picture.pixels
    if pixels.dtype.kind not in "biuf" or pixels.size == 0:
        raise ValueError(f"{name} holds {pixels.size:,} values of type {pixels.dtype}, not an image")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        place = tuple(int(i) for i in np.argwhere(~np.isfinite(pixels))[0])
        raise ValueError(f"{name} holds {pixels[place]} at {place[:-1]}, but pixels must be finite")
    if pixels.shape[-1] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2)):
        pixels = pixels[..., :1]
    return replace(picture, pixels=np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")))


def image_suffix(pixels: Pixels) -> str:
    """The commonest format that holds (*shape, channels) pixels exactly."""
    kind = (pixels.dtype.name, pixels.shape[-1])
    fits_png = kind in (("uint16", 1), ("bool", 1)) or (kind[0] == "uint8" and kind[1] in (1, 3))
    return ".png" if pixels.ndim == 3 and fits_png else ".tif"


def write_image(path: Path, pixels: Pixels) -> None:
    """Write (*shape, channels) pixels to a path that ends in their `image_suffix`."""
    n_channels = pixels.shape[-1]
    samples = pixels[..., 0] if n_channels == 1 else pixels
    if path.suffix == ".png":
        from PIL import Image

        Image.fromarray(samples).save(path, compress_level=3)
    else:
        import tifffile

        photometric, layout = "rgb" if n_channels == 3 else "minisblack", "contig" if n_channels > 1 else None
        tifffile.imwrite(path, samples, photometric=photometric, planarconfig=layout)
