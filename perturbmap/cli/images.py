"""The commands that work on images."""

from perturbmap.cli.common import Subparsers


def register(subparsers: Subparsers) -> None:
    pass
