"""Models and files that the tests of reading, writing and the commands share."""

import itertools
import math

import numpy as np

import perturbmap as pm
from tests import models

# A reversed scope, a last entry with an exponent, and variable 2 in no factor.
SMALL = "MARKOV\n3\n2 3 2\n2\n1 0\n2 1 0\n\n2\n0.25 0.75\n\n6\n1 2\n3 0\n5 4e-1\n"
SMALL_WEIGHTS = np.einsum("i,ji,k->ijk", [0.25, 0.75], [[1, 2], [3, 0], [5, 0.4]], [1, 1])


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def random_factors(rng, n_variables=4, n_factors=4):
    """The text of factors on 0 to 4 variables, and the product of their tables."""
    counts = rng.integers(1, 4, n_variables)
    scopes = [rng.permutation(n_variables)[: rng.integers(5)].tolist() for _ in range(n_factors)]
    words = ["MARKOV", n_variables, *counts, n_factors, *itertools.chain(*([len(s), *s] for s in scopes))]
    joint, possible = np.ones(counts), rng.integers(0, counts)
    for scope in scopes:
        table = np.array(rng.random(counts[scope]) * (rng.random(counts[scope]) < 0.5))
        table[tuple(possible[scope])] = 1.5
        words += [table.size, *table.ravel()]
        joint = np.einsum(joint, range(n_variables), table, scope, range(n_variables))
    return " ".join(map(str, words)), joint


def of_every_kind():
    rng = np.random.default_rng(0)
    table, unary = rng.normal(size=(3, 3)), rng.normal(size=(2, 3, 3))
    table[0, 1] = unary[0, 0, 1] = math.inf
    uneven = [[0, 1], [2], [3, 4, 5]]
    return {
        "potts": pm.MRF.grid(unary, weights=rng.normal(size=(4, 2, 3)), connectivity=8),
        "linear": pm.MRF.grid(unary[0], pm.Linear(1.5), [0.3, -2], offsets=[1, -2]),
        "quadratic": pm.MRF.grid(unary[:, :, None], pm.Quadratic(), 0.7),
        "no offsets": pm.MRF.grid(unary, offsets=[]),
        "shared": pm.MRF.grid(unary, table, [0, 2]),
        "grid tables": pm.MRF.grid(unary, rng.normal(size=(7, 3, 3)), rng.normal(size=(2, 2, 3))),
        "forced equal": pm.MRF(unary[1], [(0, 1), (2, 1)], weights=[math.inf, 1]),
        "uneven": models.random_model(rng, forbidden=0.2),
        "uneven shared": pm.MRF(uneven, [(0, 2), (2, 1), (2, 0)], table),
        "uneven linear": pm.MRF(uneven, [(2, 0)], pm.Linear()),
        "lone": pm.MRF([[0.5]], []),
    }
