"""Small models of every kind that a chain must handle, and a test of a sampled law."""

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2

import perturbmap as pm
from tests import oracles
from tests.models import glass, random_edges, random_model


def _small_models():
    rng = np.random.default_rng(5)

    def unary(*shape):
        return rng.normal(size=shape)

    clamped = np.array([[1, -1, -1], [-1, -1, 0]])
    triangle = [[0, 1], [1, 2], [2, 0]]
    return {
        "glass": glass((2, 3), 1, mixed=True),
        "clamped": glass((2, 3), 1).clamp(clamped),
        "binary tables": pm.MRF(unary(6, 2), random_edges(rng, 6, 9), unary(9, 2, 2), unary(9)),
        "volume": pm.MRF.grid(unary(2, 2, 2, 2), weights=0.3, connectivity=26),
        "potts": pm.MRF.grid(unary(2, 2, 3), weights=unary(4, 2, 2), connectivity=8),
        "linear": pm.MRF(3 * unary(3, 9), triangle, pm.Linear(2.5), [1, 2, -0.4]),
        "quadratic": pm.MRF.grid(4 * unary(3, 12), pm.Quadratic(), 0.8),
        "shared table": pm.MRF(unary(3, 8), triangle, unary(8, 8), [1, -1, 2]),
        "tables": random_model(rng, 6, 4, 9),
        "forbidden": random_model(rng, 6, 4, 8, forbidden=0.2),
        "equalities": pm.MRF.grid(unary(5, 3), weights=[[np.inf, 0.5, np.inf, -1, 0]]),
        "uneven linear": pm.MRF([unary(2), unary(7), unary(4)], triangle, pm.Linear(), [1, -0.5, 0.3]),
        "huge beside small": pm.MRF([[0, 1e9], [1e9 + 1, 0], [0, 0.001]], [[0, 1], [1, 2]], weights=[1e9, 1]),
        "no edges": pm.MRF(unary(3, 3), []),
    }


SMALL = _small_models()


def assert_law(samples, model, law=None):
    """A chi-square test of independent samples against a law over all labellings; by default the model's."""
    law = softmax(-oracles.enumerate_model(model)[1]) if law is None else law
    cells = np.ravel_multi_index(samples.reshape(len(samples), -1).T, model.label_counts.ravel())
    counts, expected = np.bincount(cells, minlength=len(law)), law * len(samples)
    assert not counts[law == 0].any()
    common = expected >= 5
    counts = np.append(counts[common], counts[~common].sum())
    expected = np.append(expected[common], expected[~common].sum())
    assert chi2.sf(((counts - expected) ** 2 / np.maximum(expected, 2)).sum(), len(counts)) > 1e-5
