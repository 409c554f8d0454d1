from perturbmap._context import Context
from perturbmap.inference.results import LogPartition
from perturbmap.model import MRF


def log_partition(model: MRF, context: Context) -> LogPartition:
    raise NotImplementedError
