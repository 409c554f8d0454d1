"""The command line."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import perturbmap
from perturbmap.cli import images, models

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141

EXAMPLES = """examples:
  perturbmap demo
  perturbmap segment photo.jpg --scribbles marks.png -o out
  perturbmap logz model.uai --evidence model.evid --json
  perturbmap map --help"""


def _complain(message: object) -> int:
    print("perturbmap: error:", " ".join(str(message).split()), file=sys.stderr)
    return BAD_INPUT


def _warn(message: object, *_place: object, **_more: object) -> None:
    print("perturbmap: warning:", message, file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(_complain(f"{message} (see {self.prog} --help)"))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="perturbmap",
        description=perturbmap.__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"perturbmap {perturbmap.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    images.register(subparsers)
    models.register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    try:
        arguments = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("perturbmap: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes the stream again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except ModuleNotFoundError as error:
        extra = "dask" if error.name in ("dask", "distributed") else "vision"
        return _complain(f"{error}; install it with: pip install 'perturbmap[{extra}]'")
    except MemoryError as error:
        return _complain(f"out of memory: {error}" if str(error) else "out of memory")
    except ValueError as error:
        return _complain(error)
    return 0
