from perturbmap._context import Context
from perturbmap.inference.results import Samples
from perturbmap.model import MRF


def sample(model: MRF, n_samples: int, context: Context, alpha: float = 0.0) -> Samples:
    raise NotImplementedError
