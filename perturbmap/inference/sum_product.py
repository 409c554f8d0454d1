from perturbmap._context import Context
from perturbmap.inference.results import Marginals
from perturbmap.model import MRF


def marginals(model: MRF, edges: bool, context: Context) -> Marginals:
    raise NotImplementedError
