from perturbmap._context import Context
from perturbmap.inference.results import LogPartition, Samples
from perturbmap.model import MRF


def log_partition(model: MRF, context: Context) -> LogPartition:
    raise NotImplementedError


def sample(model: MRF, n_samples: int, context: Context) -> Samples:
    raise NotImplementedError
