from perturbmap._context import Context
from perturbmap.inference.results import LogPartition, Marginals, Samples
from perturbmap.model import MRF


def log_partition(model: MRF, context: Context) -> LogPartition:
    raise NotImplementedError


def marginals(model: MRF, edges: bool, context: Context) -> Marginals:
    raise NotImplementedError


def sample(model: MRF, n_samples: int, context: Context) -> Samples:
    raise NotImplementedError
