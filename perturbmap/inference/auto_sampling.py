from perturbmap._context import Context
from perturbmap.inference.results import Marginals, Samples
from perturbmap.model import MRF


def marginals(model: MRF, edges: bool, context: Context) -> Marginals:
    raise NotImplementedError


def sample(model: MRF, n_samples: int, context: Context) -> Samples:
    raise NotImplementedError
