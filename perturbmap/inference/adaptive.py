"""ln Z by two-stage importance sampling, with a kernel that redraws some of a particle's variables."""

import math
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from perturbmap._context import Context
from perturbmap._types import Floats
from perturbmap.inference import smc, two_stage, weights
from perturbmap.inference.bracket import Bracket
from perturbmap.inference.results import LogPartition
from perturbmap.inference.two_stage import Points
from perturbmap.model import MRF

COMPARISONS_PER_EFFORT = 2**28  # of a sample's label with a particle's
SAMPLES_PER_EFFORT = 20_000
REDRAWN = (0.03, 0.1, 0.3, 0.6, 0.85, 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class AdaptiveLogPartition(LogPartition):
    """`chi_square` is the distance from the sampling density to the model, as the samples show it.

    It cannot exceed their number, and near that it only says that the density is poor.
    """

    chi_square: float = math.inf
    relative_error: float = math.inf


class Kernel:
    """A random particle, of which each variable is redrawn from `margins` (n, K) with some probability."""

    def __init__(self, margins: Floats, redrawn: float, particles: Points) -> None:
        self.margins, self.redrawn = margins, redrawn
        self.particles = particles[:1] if redrawn == 1 else particles

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        points = self.particles[rng.integers(len(self.particles), size=count)]
        chosen = rng.random(points.shape) < self.redrawn
        sites = np.nonzero(chosen)[1]
        edges = np.cumsum(self.margins, axis=1)
        thresholds = rng.random(len(sites)) * edges[sites, -1]
        points[chosen] = sum((column[sites] <= thresholds for column in edges.T[:-1]), start=0)
        return points

    def log_density(self, points: Points) -> Floats:
        sites = np.arange(len(self.margins))
        chances = self.redrawn * self.margins[sites, points]
        bonus = np.log1p((1 - self.redrawn) / chances)
        agreements = [np.einsum("ij,ij->i", bonus, points == particle) for particle in self.particles]
        return np.asarray(np.log(chances).sum(axis=1) + weights.log_mean(np.array(agreements), axis=0))


def log_partition(model: MRF, context: Context) -> LogPartition:
    n, rng = model.n_variables, context.generator()
    log_weights, labels = smc.run_islands(model, 2, context.part(effort=0.5), keep=True)
    first, second = (
        island[weights.resample(np.maximum(logs, -1e300), rng.random())]
        for island, logs in zip(labels.reshape(2, -1, n), log_weights, strict=True)
    )
    allowed = (model.unary < math.inf).reshape(n, -1)
    flat = allowed / allowed.sum(axis=1, keepdims=True)
    cells = np.arange(n) * model.n_labels + np.concatenate([first, second])
    margins = np.bincount(cells.ravel(), minlength=flat.size).reshape(flat.shape) + flat
    margins /= margins.sum(axis=1, keepdims=True)

    comparisons = COMPARISONS_PER_EFFORT * context.effort / n
    kept = rng.permutation(len(first))[: max(2, int(min(math.sqrt(comparisons) / 8, len(first))))]
    n_samples = math.ceil(
        max(16, min(comparisons / len(kept) / 2, SAMPLES_PER_EFFORT * context.effort, 2**26))
    )
    mixture = two_stage.smooth(
        (first[kept], second[kept]),
        [partial(Kernel, margins, redrawn) for redrawn in REDRAWN],
        [Kernel(margins, 1.0, first), Kernel(flat, 1.0, first)],
    )
    found = two_stage.weigh(lambda x: -model.energy(x.reshape(-1, *model.shape)), mixture, n_samples, n, rng)
    bracket, average = Bracket(), weights.average(found)
    bracket.raise_lower(weights.bound_below(found, context.failure_probability), "adaptive", average)
    result = bracket.result("adaptive", context)
    shared = {field.name: getattr(result, field.name) for field in fields(result)}
    return AdaptiveLogPartition(
        **shared, chi_square=average.chi_square, relative_error=average.relative_error
    )
