"""Fast MAP, certified bounds on ln Z, marginals and learning for pairwise Markov random fields."""

from perturbmap import learn, plot, tricks, vision
from perturbmap._errors import InfeasibleError, NotApplicableError, TooLargeError
from perturbmap.inference.bounds import lower_bound, upper_bound
from perturbmap.inference.choose import log_partition, marginals, sample
from perturbmap.inference.continuous import integrate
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
    "contrast_weights",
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
    "tricks",
    "unary_from_probabilities",
    "upper_bound",
    "vision",
    "write",
]
