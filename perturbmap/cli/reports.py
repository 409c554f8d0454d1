"""What the image commands leave behind: arrays, pictures and a summary, all or none."""

from __future__ import annotations

import argparse
import errno
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import perturbmap as pm
from perturbmap._errors import TooLargeError
from perturbmap.cli.common import RunOptions, result_fields, to_json
from perturbmap.cli.overview import Panel, write_overview
from perturbmap.inference.results import LogPartition, Marginals
from perturbmap.io.atomic import refuse_overwriting, replacing
from perturbmap.io.images import Picture, Pixels, image_suffix, write_image
from perturbmap.model.limits import check_limit
from perturbmap.solvers.base import Solution

MAX_ENTRIES = 2**30  # pixels times labels

_BYTES_PER_PIXEL, _BYTES_PER_ENTRY = 350, 48
_FULL_EFFORT_PIXELS, _LEAST_EFFORT = 2**20, 0.2
_STEMS = ("labels", "probabilities", "entropy", "overview", "summary")
_IMAGE_SUFFIXES = (".png", ".tif")


def check_affordable(picture: Picture, n_labels: int, what: str) -> None:
    """Refuse a model past the limit, or one that the system would kill for its memory halfway through."""
    n_pixels = math.prod(picture.shape)
    check_limit(picture.name, n_pixels * n_labels, f"pixels times {what}", MAX_ENTRIES)
    needed = n_pixels * (_BYTES_PER_PIXEL + _BYTES_PER_ENTRY * n_labels)
    present = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if sys.platform != "win32" else math.inf
    )
    if needed > present:
        raise TooLargeError(
            f"{picture.name} with {n_labels} {what} needs about {needed / 1e9:.1f} GB of memory, "
            f"but this machine has {present / 1e9:.1f}; crop it or scale it down"
        )


class Report:
    """One command's results. It checks at once that its folder will take them, and writes them at the end."""

    def __init__(
        self, arguments: argparse.Namespace, inputs: Sequence[str] = (), more_stems: Sequence[str] = ()
    ) -> None:
        self._folder, self._as_json = Path(arguments.output), arguments.json
        self._effort, self._with_bracket = arguments.effort, arguments.logz
        self._writers: dict[str, Callable[[Path], object]] = {}
        self.summary: dict[str, Any] = {
            "inputs": list(inputs),
            "seed": arguments.seed,
            "effort": arguments.effort,
        }
        self._seconds: dict[str, float] = {}
        nearest = next(
            folder for folder in (self._folder, *self._folder.absolute().parents) if folder.exists()
        )
        if not nearest.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(nearest))
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(nearest))
        self._stems = (*_STEMS, *more_stems)
        for stem, suffix in itertools.product(self._stems, (".npy", ".json", *_IMAGE_SUFFIXES)):
            refuse_overwriting(self._folder / f"{stem}{suffix}", *inputs)

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[step] = self._seconds.get(step, 0) + time.perf_counter() - start

    def seconds(self, step: str) -> float:
        return self._seconds[step]

    def say(self, topic: str, text: str) -> None:
        if not self._as_json:
            print(f"{topic:<14}{text}", flush=True)

    def infer(self, model: pm.MRF, options: RunOptions) -> tuple[Pixels, Marginals]:
        """The best labels and the marginals, by the default methods."""
        self.summary |= {"shape": model.shape, "n_labels": model.n_labels}
        with self.timing("solve"):
            best = pm.solve(model, workers=options["workers"])
        self._add_solution(best)
        # Saves minutes on a large image, and moves its probabilities by well under 0.01 on average.
        effort = self._effort * float(np.clip(_FULL_EFFORT_PIXELS / model.n_variables, _LEAST_EFFORT, 1))
        with self.timing("marginals"):
            marginals = pm.marginals(model, effort=effort, **options)
        self._add_marginals(marginals, effort)
        if self._with_bracket:
            with self.timing("log_partition"):
                self._add_bracket(pm.log_partition(model, effort=self._effort, **options))
        return best.labels, marginals

    def add_pixel_results(self, labels: Pixels, probabilities: Pixels | None, entropy: Pixels) -> None:
        small = labels.astype(np.uint8 if labels.max() <= 255 else np.uint16)
        self.add_image("labels", small.reshape(*self.summary["shape"], -1))
        self._writers["labels.npy"] = partial(np.save, arr=labels)
        for name, array in (("probabilities", probabilities), ("entropy", entropy)):
            if array is not None:
                self._writers[f"{name}.npy"] = partial(np.save, arr=np.asarray(array, np.float32))

    def add_image(self, name: str, pixels: Pixels) -> None:
        """`pixels` is (*shape, channels)."""
        self._writers[name + image_suffix(pixels)] = partial(write_image, pixels=pixels)

    def add_overview(self, *panels: Panel) -> None:
        self._writers["overview.png"] = partial(write_overview, panels=panels)

    def _add_solution(self, best: Solution) -> None:
        self.summary |= {name: value for name, value in result_fields(best).items() if name != "labels"}
        proof = (
            "proved optimal"
            if best.optimal
            else f"at most {best.energy - best.lower_bound:,.2f} above the optimum"
        )
        self.say("MAP energy", f"{best.energy:,.2f}, {proof} ({best.method})")

    def _add_marginals(self, found: Marginals, effort: float) -> None:
        mean = float(found.entropy.mean())
        error = None if found.standard_error is None else float(found.standard_error.mean())
        self.summary["marginals"] = {
            "method": found.method,
            "exact": found.exact,
            "effort": effort,
            "mean_entropy": mean,
            "mean_standard_error": error,
        }
        self.say("uncertainty", f"mean entropy {mean:.4f} nats ({found.method})")

    def _add_bracket(self, z: LogPartition) -> None:
        self.summary["log_partition"] = result_fields(z)
        bounds = f"{z.lower:,.2f} <= ln Z <= {z.upper:,.2f} with {100 * z.confidence_level:g}% confidence"
        self.say(
            "ln Z", f"{bounds} (lower: {z.lower_method or z.method}, upper: {z.upper_method or z.method})"
        )

    def _outdated(self) -> set[str]:
        """Results of an earlier run that this one does not replace, and that would pass for its own."""
        images = {stem + suffix for stem, suffix in itertools.product(self._stems, _IMAGE_SUFFIXES)}
        outdated = {"probabilities.npy"}
        # An image in the other format could be the user's own, unless the earlier summary lists it.
        with suppress(OSError, ValueError, LookupError, TypeError):
            outdated |= images.intersection(json.loads((self._folder / "summary.json").read_text())["files"])
        return outdated - self._writers.keys()

    def finish(self) -> None:
        seconds = {step: round(spent, 3) for step, spent in self._seconds.items()}
        self.summary |= {"seconds": seconds, "files": [*self._writers, "summary.json"]}
        self._writers["summary.json"] = lambda path: path.write_text(to_json(self.summary, indent=2) + "\n")
        self._folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name, write in self._writers.items():
                write(drafts.enter_context(replacing(self._folder / name)))
            for name in self._outdated():
                (self._folder / name).unlink(missing_ok=True)
        others = ", ".join(name for name in self._writers if name != "overview.png")
        self.say("wrote", f"{self._folder / 'overview.png'}, and beside it {others}")
        if self._as_json:
            print(to_json(self.summary))
