"""Small models of every kind, for checks of ln Z against enumeration."""

import math

import numpy as np

import perturbmap as pm
from tests.models import glass, random_edges, random_model


def assorted():
    rng = np.random.default_rng(0)

    def costs(*shape):
        return rng.normal(size=shape)

    ring, tied = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)], [math.inf, 0.5, math.inf, 1, 0.3]
    return {
        "one variable": pm.MRF(costs(1, 3), []),
        "one label": pm.MRF.grid(costs(2, 3, 1), [[0.7]]),
        "no edges": pm.MRF(costs(5, 3), []),
        "zero weights": pm.MRF.grid(costs(3, 3, 2), weights=0),
        "one pixel wide": pm.MRF.grid(costs(7, 1, 3), pm.Linear()),
        "1-D, long offsets": pm.MRF.grid(costs(10, 2), weights=[1, -0.5, 0.7], offsets=[1, 3, -4]),
        "8-connected": pm.MRF.grid(costs(3, 4, 2), weights=costs(4, 3, 4), connectivity=8),
        "3-D": pm.MRF.grid(costs(2, 2, 3, 2), weights=0.4, connectivity=18),
        "attractive": glass((4, 4), 1),
        "frustrated": glass((4, 4), 2, mixed=True),
        "linear": pm.MRF.grid(costs(2, 2, 9), pm.Linear(3), costs(2, 2, 2) / 2),
        "quadratic": pm.MRF.grid(costs(2, 2, 9), pm.Quadratic(5), 0.3),
        "many labels": pm.MRF(costs(3, 40), [(0, 1), (2, 1), (0, 2)], weights=2),
        "asymmetric": pm.MRF(costs(6, 3), random_edges(rng, 6, 12), costs(3, 3), costs(12) / 2),
        "uneven": random_model(rng, 7, 4, 14),
        "forbidden pairs": random_model(rng, 7, 4, 12, forbidden=0.15),
        "clamped": glass((4, 4), 1).clamp(rng.integers(-3, 2, (4, 4))),
        "tied": pm.MRF(costs(4, 2), ring, weights=tied),
        "huge beside tiny": pm.MRF(1e-3 * costs(4, 2), ring, weights=np.minimum(tied, 1e9)),
        "offset energies": pm.MRF.grid(1e6 + costs(3, 3, 2)),
    }


ASSORTED = assorted()
