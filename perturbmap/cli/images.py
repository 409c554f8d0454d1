"""The options of the commands that work on images. Their code needs an extra, and loads when one runs."""

import argparse
from collections.abc import Callable
from importlib import import_module

from perturbmap.cli.common import Subparsers, add_command, bounded, positive_integer, positive_number

MOST_LEVELS = 1024
SCRIBBLE_FORMATS = ("auto", "numbers", "trimap", "colours")


def _deferred(module: str, function: str) -> Callable[[argparse.Namespace], None]:
    return lambda arguments: getattr(import_module(f"perturbmap.cli.{module}"), function)(arguments)


def _register_demo(subparsers: Subparsers) -> None:
    summary = "segment a built-in photograph, with its uncertainty and bounds on ln Z"
    parser = add_command(
        subparsers,
        "demo",
        _deferred("demo", "run"),
        summary,
        ["perturbmap demo", "perturbmap demo -o out --draws 1000"],
    )
    parser.add_argument(
        "-o",
        "--output",
        default="demo-output",
        metavar="DIR",
        help="the folder for the results (default: demo-output)",
    )
    parser.add_argument(
        "--draws",
        type=positive_integer,
        default=300,
        metavar="N",
        help="perturbed draws to make (default: 300)",
    )
    parser.set_defaults(logz=True)


def _register_denoise(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = add_command(
        subparsers,
        "denoise",
        _deferred("denoise", "run"),
        "remove the noise from an image or a stack, with its uncertainty",
        [
            "perturbmap denoise noisy.png -o out",
            "perturbmap denoise scan.tif --sigma 40 --mask known.png -o out",
        ],
    )
    parser.add_argument("image", metavar="IMAGE", help="PNG, JPEG, TIFF or .npy; grey or colour")
    parser.add_argument(
        "--sigma",
        type=positive_number,
        metavar="X",
        help="the noise's standard deviation (default: estimated)",
    )
    parser.add_argument(
        "--levels",
        type=bounded(int, lambda value: 2 <= value <= MOST_LEVELS, f"a count from 2 to {MOST_LEVELS}"),
        metavar="N",
        help="how many grey levels to choose from (default: three per sigma, from 48 to 256)",
    )
    parser.add_argument(
        "--mask", metavar="IMAGE", help="black where pixels are missing and should be filled in"
    )
    return parser


def register(subparsers: Subparsers) -> None:
    _register_demo(subparsers)
    segment = add_command(
        subparsers,
        "segment",
        _deferred("image_tasks", "segment"),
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
        _deferred("image_tasks", "stereo"),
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

    for parser in (segment, stereo, _register_denoise(subparsers)):
        parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder for the results")
        parser.add_argument("--logz", action="store_true", help="also bracket ln Z, which takes longer")
