"""The commands that work on images."""

import argparse
from functools import partial

import numpy as np

import perturbmap as pm
from perturbmap.cli import demo, denoise
from perturbmap.cli.common import (
    Subparsers,
    add_command,
    positive_integer,
    positive_number,
    run_options,
)
from perturbmap.cli.reports import Report, check_affordable, slice_note, title_of
from perturbmap.io.images import read_image
from perturbmap.io.scribbles import SCRIBBLE_FORMATS, interpret_scribbles


def _segment(arguments: argparse.Namespace) -> None:
    report = Report(arguments, [arguments.image, arguments.scribbles])
    picture = read_image(arguments.image)
    scribbles = interpret_scribbles(read_image(arguments.scribbles), picture, arguments.scribble_format)
    classes, marks = scribbles.classes, scribbles.marks
    own_labels = np.array([found.label for found in classes], np.int32)
    check_affordable(picture, int(own_labels[-1]) + 1, "classes")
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
        labels, marginals = report.infer(model, options)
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
            title_of(picture.name) + slice_note(picture.shape, index),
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
    check_affordable(left, arguments.disparities, "disparities")
    pair = [left.pixels, right.pixels]
    if left.pixels.shape != right.pixels.shape:
        pair = [pixels.mean(axis=-1) for pixels in pair]

    with report.timing("model"):
        model = pm.vision.stereo(pair[0], pair[1], arguments.disparities)
    with run_options(arguments) as options:
        labels, marginals = report.infer(model, options)
    report.add_pixel_results(labels, marginals.probabilities, marginals.entropy)
    panels = [
        (title_of(left.name), partial(pm.plot.image, left.pixels[..., :3])),
        ("disparity", partial(pm.plot.labels, labels, ordered=True)),
        ("uncertainty", partial(pm.plot.uncertainty, marginals)),
    ]
    report.add_overview(panels, left.shape)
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

    for parser in (segment, stereo, denoise.register(subparsers)):
        parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
        parser.add_argument("--logz", action="store_true", help="also bracket ln Z, which takes longer")
