"""The commands that work on images."""

import argparse
import math
from functools import partial

import numpy as np

import perturbmap as pm
from perturbmap._types import Labels
from perturbmap.cli import demo
from perturbmap.cli.common import (
    RunOptions,
    Subparsers,
    add_command,
    bounded,
    positive_integer,
    positive_number,
    run_options,
)
from perturbmap.cli.reports import Report, title_of
from perturbmap.io.images import Picture, Pixels, read_image
from perturbmap.io.scribbles import SCRIBBLE_FORMATS, interpret_scribbles
from perturbmap.model.limits import MAX_LABELS, check_limit
from perturbmap.vision._pixels import noise_level
from perturbmap.vision.restoration import is_two_valued

MAX_ENTRIES = 2**29  # pixels times labels

_LEVELS_PER_SIGMA = 3
_FEWEST_LEVELS, _MOST_LEVELS = 48, 256


def _check_entries(picture: Picture, n_labels: int, what: str) -> None:
    check_limit(picture.name, math.prod(picture.shape) * n_labels, f"pixels times {what}", MAX_ENTRIES)


def _infer(
    model: pm.MRF, arguments: argparse.Namespace, options: RunOptions, report: Report
) -> tuple[Labels, pm.Marginals]:
    report.summary |= {"shape": model.shape, "n_labels": model.n_labels}
    with report.timing("solve"):
        best = pm.solve(model, workers=options["workers"])
    report.add_solution(best)
    with report.timing("marginals"):
        found = pm.marginals(model, effort=arguments.effort, **options)
    report.add_marginals(found)
    if arguments.logz:
        with report.timing("log_partition"):
            report.add_bracket(pm.log_partition(model, effort=arguments.effort, **options))
    return best.labels, found


def _slice_note(shape: tuple[int, ...], index: int) -> str:
    return f", slice {index}" if len(shape) == 3 else ""


def _segment(arguments: argparse.Namespace) -> None:
    report = Report(arguments, [arguments.image, arguments.scribbles])
    picture = read_image(arguments.image)
    scribbles = interpret_scribbles(read_image(arguments.scribbles), picture, arguments.scribble_format)
    classes, marks = scribbles.classes, scribbles.marks
    own_labels = np.array([found.label for found in classes], np.int32)
    _check_entries(picture, int(own_labels[-1]) + 1, "classes")
    counts = np.bincount(marks.ravel(), minlength=len(classes) + 1)[1:].tolist()
    report.summary["scribble_format"] = scribbles.format
    report.summary["classes"] = [
        {"label": found.label, "scribble": found.name, "scribbled_pixels": count}
        for found, count in zip(classes, counts, strict=True)
    ]
    for found, count in zip(classes, counts, strict=True):
        report.say(f"label {found.label}", f"{found.name}, {count:,} scribbled pixels")

    with report.timing("model"):
        model = pm.vision.segmentation(picture.pixels, marks, spacing=arguments.spacing)
    with run_options(arguments) as options:
        labels, marginals = _infer(model, arguments, options, report)
    # Class numbers may leave gaps, which the model is spared.
    probabilities = np.zeros((*picture.shape, own_labels[-1] + 1), np.float32)
    probabilities[..., own_labels] = marginals.probabilities
    report.summary["n_labels"] = probabilities.shape[-1]
    report.add_pixel_results(own_labels[labels], probabilities, marginals.entropy)

    index = int(np.count_nonzero(marks.reshape(len(marks), -1), axis=1).argmax())
    colours = [found.colour for found in classes if found.colour] or None
    draw = partial(pm.plot.labels, image=picture.pixels, colours=colours, ordered=False, index=index)
    opacity = 1.0 if np.mean(marks > 0) < 0.2 else 0.5
    panels = [
        (
            title_of(picture.name) + _slice_note(picture.shape, index),
            partial(draw, marks - 1, opacity=opacity),
        ),
        ("segmentation", partial(draw, labels)),
        ("uncertainty", partial(pm.plot.uncertainty, marginals, index=index)),
    ]
    report.add_overview(panels, picture.shape)
    report.finish()


def _stereo(arguments: argparse.Namespace) -> None:
    report = Report(arguments, [arguments.left, arguments.right])
    left, right = read_image(arguments.left), read_image(arguments.right)
    if left.shape != right.shape or len(left.shape) != 2:
        sizes = f"{left.name} is {left.size_text} and {right.name} is {right.size_text}"
        raise ValueError(f"{sizes}, but a stereo pair is two single images of one size")
    if arguments.disparities > left.shape[1]:
        raise ValueError(f"--disparities is {arguments.disparities}, but {left.name} is {left.size_text}")
    _check_entries(left, arguments.disparities, "disparities")
    pair = [left.pixels, right.pixels]
    if left.pixels.shape != right.pixels.shape:
        pair = [pixels.mean(axis=-1) for pixels in pair]

    with report.timing("model"):
        model = pm.vision.stereo(pair[0], pair[1], arguments.disparities)
    with run_options(arguments) as options:
        labels, marginals = _infer(model, arguments, options, report)
    report.add_pixel_results(labels, marginals.probabilities, marginals.entropy)
    panels = [
        (title_of(left.name), partial(pm.plot.image, left.pixels[..., :3])),
        ("disparity", partial(pm.plot.labels, labels, ordered=True)),
        ("uncertainty", partial(pm.plot.uncertainty, marginals)),
    ]
    report.add_overview(panels, left.shape)
    report.finish()


def _enough_levels(pixels: Pixels, sigma: float | None) -> int | None:
    """As few levels as the noise allows, or None for those that `grey_levels` chooses."""
    if sigma is None and is_two_valued(pixels):
        return 2
    noise = sigma or float(np.mean([noise_level(plane) for plane in np.moveaxis(pixels, -1, 0)]))
    span = _LEVELS_PER_SIGMA * (float(pixels.max()) - float(pixels.min()))
    if span >= noise * (len(pm.vision.grey_levels(pixels)) - 1):
        return None
    return min(max(math.ceil(span / noise) + 1, _FEWEST_LEVELS), _MOST_LEVELS)


def _denoise(arguments: argparse.Namespace) -> None:
    report = Report(arguments, [arguments.image, *filter(None, [arguments.mask])], ["denoised"])
    picture = read_image(arguments.image)
    pixels, n_channels = picture.pixels, picture.pixels.shape[-1]
    if n_channels > 1 and (len(picture.shape) == 3 or n_channels > 4):
        raise ValueError(
            f"{picture.name} is {picture.size_text} with {n_channels} channels; denoise each on its own"
        )
    known = None
    if arguments.mask:
        mask = read_image(arguments.mask)
        if mask.shape != picture.shape:
            raise ValueError(f"{mask.name} is {mask.size_text}, but {picture.name} is {picture.size_text}")
        known = mask.pixels.max(axis=-1) > mask.pixels.max() / 2
    n_levels = arguments.levels or _enough_levels(pixels, arguments.sigma)
    levels = pm.vision.grey_levels(pixels, n_levels)
    _check_entries(
        picture, n_channels * len(levels), f"channels times levels (it has {len(levels)}; see --levels)"
    )
    report.summary["levels"] = levels

    with report.timing("model"):
        noisy = pixels[..., 0] if n_channels == 1 else pixels
        model = pm.vision.denoising(noisy, sigma=arguments.sigma, n_levels=n_levels, mask=known)
    with run_options(arguments) as options:
        labels, marginals = _infer(model, arguments, options, report)
    values = levels if pixels.dtype.kind == "f" else np.rint(levels)
    clean = values.astype(pixels.dtype)[labels].reshape(pixels.shape)
    report.add_pixel_results(labels, marginals.probabilities, marginals.entropy, n_channels)
    report.add_image("denoised", clean)
    panels = [
        (
            title_of(picture.name) + _slice_note(picture.shape, len(pixels) // 2),
            partial(pm.plot.image, pixels),
        ),
        ("denoised", partial(pm.plot.image, clean)),
        ("uncertainty", partial(pm.plot.uncertainty, marginals.entropy.reshape(pixels.shape).mean(axis=-1))),
    ]
    report.add_overview(panels, picture.shape)
    report.finish()


def register(subparsers: Subparsers) -> None:
    demo.register(subparsers)
    segment = add_command(
        subparsers,
        "segment",
        _segment,
        "segment an image or a stack from scribbles, with its uncertainty",
        [
            "perturbmap segment photo.jpg --scribbles painted.png -o out",
            "perturbmap segment stack.tif --scribbles classes.tif --spacing 3 1 1 -o out",
        ],
    )
    segment.add_argument("image", metavar="IMAGE", help="PNG, JPEG, TIFF or .npy; grey or colour")
    segment.add_argument(
        "--scribbles",
        required=True,
        metavar="IMAGE",
        help="class numbers (0 is unmarked), a trimap, or one colour per class painted on a transparent, "
        "black or white layer or on a copy of the image",
    )
    segment.add_argument(
        "--scribble-format", choices=SCRIBBLE_FORMATS, default="auto", help="how to read them (default: auto)"
    )
    segment.add_argument(
        "--spacing", type=positive_number, nargs="+", metavar="X", help="a voxel's depth, height and width"
    )

    stereo = add_command(
        subparsers,
        "stereo",
        _stereo,
        "find the disparities of a rectified pair, with their uncertainty",
        ["perturbmap stereo left.png right.png --disparities 64 -o out"],
    )
    stereo.add_argument("left", metavar="LEFT", help="the left view, whose pixels get the disparities")
    stereo.add_argument("right", metavar="RIGHT", help="the right view")
    stereo.add_argument(
        "--disparities",
        required=True,
        type=positive_integer,
        metavar="N",
        help="try shifts of 0 to N - 1 pixels",
    )

    denoise = add_command(
        subparsers,
        "denoise",
        _denoise,
        "remove the noise from an image or a stack, with its uncertainty",
        [
            "perturbmap denoise noisy.png -o out",
            "perturbmap denoise scan.tif --sigma 40 --mask known.png -o out",
        ],
    )
    denoise.add_argument("image", metavar="IMAGE", help="PNG, JPEG, TIFF or .npy; grey or colour")
    denoise.add_argument(
        "--sigma",
        type=positive_number,
        metavar="X",
        help="the noise's standard deviation (default: estimated)",
    )
    denoise.add_argument(
        "--levels",
        type=bounded(int, lambda value: 2 <= value <= MAX_LABELS, f"a count from 2 to {MAX_LABELS}"),
        metavar="N",
        help="how many grey levels to choose from (default: three per sigma, from 48 to 256)",
    )
    denoise.add_argument(
        "--mask", metavar="IMAGE", help="black where pixels are missing and should be filled in"
    )

    for parser in (segment, stereo, denoise):
        parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
        parser.add_argument("--logz", action="store_true", help="also bracket ln Z, which takes longer")
