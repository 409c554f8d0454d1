"""Fast MAP, certified bounds on ln Z, marginals and learning for pairwise Markov random fields."""

from perturbmap import learn, plot, tricks, vision
from perturbmap._errors import InfeasibleError, NotApplicableError, TooLargeError
from perturbmap.inference.bounds import lower_bound, upper_bound
from perturbmap.inference.choose import log_partition, marginals, sample
from perturbmap.inference.clamped import clamped_upper_bound, subset_lower_bound
from perturbmap.inference.continuous import integrate
from perturbmap.inference.maximiser import ExpectedMaximum, entropy_bound, expected_maximum
from perturbmap.inference.results import Bound, LogPartition, Marginals, Samples
from perturbmap.io import read, write
from perturbmap.model import MRF, Linear, Potts, Quadratic, contrast_weights, unary_from_probabilities
from perturbmap.perturbation.perturb import Draws, perturb
from perturbmap.solvers.base import Solution
from perturbmap.solvers.choose import solve

__version__ = "0.1.0"

__all__ = [
    "MRF",
    "Bound",
    "Draws",
    "ExpectedMaximum",
    "InfeasibleError",
    "Linear",
    "LogPartition",
    "Marginals",
    "NotApplicableError",
    "Potts",
    "Quadratic",
    "Samples",
    "Solution",
    "TooLargeError",
    "clamped_upper_bound",
    "contrast_weights",
    "entropy_bound",
    "expected_maximum",
    "integrate",
    "learn",
    "log_partition",
    "lower_bound",
    "marginals",
    "perturb",
    "plot",
    "read",
    "sample",
    "solve",
    "subset_lower_bound",
    "tricks",
    "unary_from_probabilities",
    "upper_bound",
    "vision",
    "write",
]
