"""The five models of the Middlebury MRF benchmark (Szeliski et al. 2008), and `auto` on each.

python -m bench.middlebury DATA, where DATA holds vision/stereo and vision/denoise.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from skimage.io import imread

import perturbmap as pm
from bench.timing import print_header, print_row


class Reference(NamedTuple):
    all_zero: float  # the energy of label 0 everywhere, which checks the model
    best_known: float
    lower_bound: float


REFERENCES = {
    "tsukuba": Reference(5046306, 369219, 369217.6),
    "venus": Reference(19156133, 3048387, 3047928.4),
    "teddy": Reference(5880164, 1339102, 1336874.1),
    "penguin": Reference(247671304, 15348990, 15343898.6),
    "house": Reference(1117801928, 37581165, 37580012.4),
}


def _span(image):
    """The range of each value and its half-way points to its two row neighbours."""
    padded = np.pad(image, ((0, 0), (1, 1), (0, 0)), mode="edge")
    points = np.stack([image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2])
    return points.min(axis=0), points.max(axis=0)


def _stereo(folder, name, n_labels, power, most, pairwise, strength, flat_below=0, flat_weight=1):
    left, right = (imread(folder / f"{name}-im{side}.png")[..., :3].astype(np.int32) for side in "LR")
    (left_low, left_high), (right_low, right_high) = _span(left), _span(right)
    height, width, _ = left.shape
    unary = np.full((height, width, n_labels), most)
    for label in range(n_labels):
        here, there = np.s_[:, label:], np.s_[:, : width - label]
        forward = np.maximum(left[here] - right_high[there], right_low[there] - left[here])
        backward = np.maximum(right[there] - left_high[here], left_low[here] - right[there])
        distance = np.maximum(np.minimum(forward, backward), 0)
        unary[:, label:, label] = np.minimum((distance**power).sum(axis=-1), most)
    gradients = np.stack([((left - np.roll(left, -1, axis)) ** 2).sum(axis=-1) for axis in (0, 1)])
    return pm.MRF.grid(unary, pairwise, strength * np.where(gradients < flat_below, flat_weight, 1))


def _denoising(folder, name, pairwise, strength):
    image, mask = (
        np.atleast_3d(imread(folder / f"{name}-{part}.png"))[..., :1] for part in ("input", "mask")
    )
    return pm.MRF.grid((image - np.arange(256)) ** 2 * (mask != 0), pairwise, strength)


def build(name, data):
    """The model called `name`, from the images under the folder `data`."""
    stereo, denoise = Path(data) / "vision" / "stereo", Path(data) / "vision" / "denoise"
    model = {
        "tsukuba": lambda: _stereo(stereo, name, 16, 1, 765, pm.Linear(2), 20, 192, 2),
        "venus": lambda: _stereo(stereo, name, 20, 2, 256, pm.Quadratic(7), 50),
        "teddy": lambda: _stereo(stereo, name, 60, 1, 48, pm.Potts(), 10, 300, 3),
        "penguin": lambda: _denoising(denoise, name, pm.Quadratic(200), 25),
        "house": lambda: _denoising(denoise, name, pm.Quadratic(), 5),
    }[name]()
    energy = model.energy(np.zeros(model.shape, dtype=int))
    if energy != REFERENCES[name].all_zero:
        raise ValueError(f"{name}: E(all 0) is {energy}, not the benchmark's {REFERENCES[name].all_zero}")
    return model


def report_draws(models, data, workers):
    print_header("perturbed model", "method", "seconds per draw, of 4", "mean duality gap, nats per pixel")
    for name in models:
        model, start = build(name, data), time.perf_counter()
        draws = pm.perturb(model, 4, rng=0, workers=workers)
        seconds, gap = time.perf_counter() - start, float(np.mean(draws.upper_values - draws.values))
        print_row(name, draws.method, seconds / 4, gap / model.n_variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", choices=REFERENCES, default=list(REFERENCES))
    parser.add_argument("--perturbed", nargs="*", choices=REFERENCES, default=["tsukuba"])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    print_header("model", "method", "seconds", "energy", "above best known, %", "bound below best known, %")
    for name in options.models:
        model, best = build(name, options.data), REFERENCES[name].best_known
        start = time.perf_counter()
        found = pm.solve(model, options.method, workers=options.workers)
        seconds = time.perf_counter() - start
        excess, slack = 100 * (found.energy / best - 1), 100 * (1 - found.lower_bound / best)
        print_row(name, found.method, seconds, found.energy, excess, slack)
    report_draws(options.perturbed, options.data, options.workers)


if __name__ == "__main__":
    main()
