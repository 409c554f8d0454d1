"""What the image commands leave behind: arrays, pictures and a summary, all or none."""

from __future__ import annotations

import argparse
import errno
import itertools
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perturbmap.cli.common import result_fields, to_json
from perturbmap.inference.results import LogPartition, Marginals
from perturbmap.io.atomic import refuse_overwriting, replacing
from perturbmap.io.images import Pixels, image_suffix, write_image
from perturbmap.solvers.base import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = tuple[str, Callable[..., object]]  # a title, and a function of `pm.plot` that lacks only `ax`

_STEMS = ("labels", "probabilities", "entropy", "overview", "summary")
_PANEL_INCHES = 5.0
_LONGEST_TITLE = 56


def title_of(path: str) -> str:
    """A file's name, fit to stand above a panel."""
    name = "".join(letter if letter.isprintable() else "?" for letter in Path(path).name)
    half = _LONGEST_TITLE // 2
    return name if len(name) <= _LONGEST_TITLE else f"{name[:half]}…{name[-half:]}"


def _write_overview(path: Path, panels: Sequence[Panel], shape: tuple[int, ...]) -> None:
    from matplotlib import style
    from matplotlib.figure import Figure

    height = _PANEL_INCHES * float(np.clip(shape[-2] / shape[-1], 0.3, 1.5))
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(len(panels) * (_PANEL_INCHES + 0.45), height + 0.4), layout="constrained")
        axes: Sequence[Axes] = list(figure.subplots(1, len(panels)))
        for ax, (title, draw) in zip(axes, panels, strict=True):
            draw(ax=ax)
            ax.set_title(title, parse_math=False)
        figure.savefig(path, dpi=100, pil_kwargs={"compress_level": 3})


class Report:
    """One command's results. It checks at once that its folder will take them, and writes them at the end."""

    def __init__(
        self, arguments: argparse.Namespace, inputs: Sequence[str] = (), more_stems: Sequence[str] = ()
    ) -> None:
        import matplotlib  # noqa: F401  a missing extra is reported before the work, not after

        self._folder, self._as_json = Path(arguments.output), arguments.json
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
        for stem, suffix in itertools.product((*_STEMS, *more_stems), (".npy", ".png", ".tif", ".json")):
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

    def add_pixel_results(
        self, labels: Pixels, probabilities: Pixels, entropy: Pixels, n_channels: int = 1
    ) -> None:
        small = labels.astype(np.uint8 if probabilities.shape[-1] <= 256 else np.uint16)
        self.add_image("labels", small[..., None] if n_channels == 1 else small)
        self._writers["labels.npy"] = partial(np.save, arr=labels)
        self._writers["probabilities.npy"] = partial(np.save, arr=np.asarray(probabilities, np.float32))
        self._writers["entropy.npy"] = partial(np.save, arr=entropy.astype(np.float32))

    def add_image(self, name: str, pixels: Pixels) -> None:
        """`pixels` is (*shape, channels)."""
        self._writers[name + image_suffix(pixels)] = partial(write_image, pixels=pixels)

    def add_overview(self, panels: Sequence[Panel], shape: tuple[int, ...]) -> None:
        self._writers["overview.png"] = partial(_write_overview, panels=panels, shape=shape)

    def add_solution(self, best: Solution) -> None:
        self.summary |= {name: value for name, value in result_fields(best).items() if name != "labels"}
        proof = (
            "proved optimal"
            if best.optimal
            else f"at most {best.energy - best.lower_bound:,.2f} above the optimum"
        )
        self.say("MAP energy", f"{best.energy:,.2f}, {proof} ({best.method})")

    def add_marginals(self, found: Marginals) -> None:
        mean = float(found.entropy.mean())
        error = None if found.standard_error is None else float(found.standard_error.mean())
        self.summary["marginals"] = {
            "method": found.method,
            "exact": found.exact,
            "mean_entropy": mean,
            "mean_standard_error": error,
        }
        self.say("uncertainty", f"mean entropy {mean:.4f} nats ({found.method})")

    def add_bracket(self, z: LogPartition) -> None:
        self.summary["log_partition"] = result_fields(z)
        bounds = f"{z.lower:,.2f} <= ln Z <= {z.upper:,.2f} with {100 * z.confidence_level:g}% confidence"
        self.say(
            "ln Z", f"{bounds} (lower: {z.lower_method or z.method}, upper: {z.upper_method or z.method})"
        )

    def finish(self) -> None:
        seconds = {step: round(spent, 3) for step, spent in self._seconds.items()}
        self.summary |= {"seconds": seconds, "files": [*self._writers, "summary.json"]}
        self._writers["summary.json"] = lambda path: path.write_text(to_json(self.summary, indent=2) + "\n")
        self._folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name, write in self._writers.items():
                write(drafts.enter_context(replacing(self._folder / name)))
        others = ", ".join(name for name in self._writers if name != "overview.png")
        self.say("wrote", f"{self._folder / 'overview.png'}, and beside it {others}")
        if self._as_json:
            print(to_json(self.summary))
