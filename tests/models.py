"""Models that several test files use."""

import os
from pathlib import Path

import numpy as np
import pytest

import perturbmap as pm

SHARED_DATA = Path(os.environ.get("PERTURBMAP_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the reference data is absent")


def ising(fields, couplings):
    """exp(sum t_i s_i + sum J_ij s_i s_j) on a grid, with s = 2x - 1 and couplings shaped like weights."""
    return pm.MRF.grid(np.stack([fields, -fields], axis=-1), [[-1, 1], [1, -1]], couplings)


def glass(shape, strength, *, mixed=False, seed=0):
    rng = np.random.default_rng(seed)
    fields = rng.uniform(-1, 1, shape)
    return ising(fields, rng.uniform(-strength * mixed, strength, (len(shape), *shape)))


def _glibc_uniforms():
    """rand() / (2^31 - 1) after srand(0)."""
    state = [1]
    for _ in range(30):
        state.append(16807 * state[-1] % (2**31 - 1))
    state += state[:3]
    while True:
        state.append((state[-31] + state[-3]) % 2**32)
        if len(state) > 344:
            yield (state[-1] >> 1) / (2**31 - 1)


def paper_glass(strength, *, mixed=False):
    """The 10x10 instance in Figure 4 of Balog et al. (2017)."""
    uniforms, low = _glibc_uniforms(), -strength * mixed
    fields, couplings = np.zeros((10, 10)), np.zeros((2, 10, 10))
    for y, x in np.ndindex(10, 10):
        fields[y, x] = 2 * next(uniforms) - 1
        if strength and y:
            couplings[0, y - 1, x] = low + (strength - low) * next(uniforms)
        if strength and x:
            couplings[1, y, x - 1] = low + (strength - low) * next(uniforms)
    return ising(fields, couplings)


def random_edges(rng, n_variables, n_edges):
    """Edges in any direction, with repeats."""
    first = rng.integers(0, n_variables, n_edges)
    return np.stack([first, (first + rng.integers(1, n_variables, n_edges)) % n_variables], axis=1)


def random_model(rng, n_variables=6, max_labels=3, n_edges=9, forbidden=0.0):
    """Uneven label counts and arbitrary tables. One labelling always stays possible."""
    counts = rng.integers(1, max_labels + 1, n_variables)
    edges, possible = random_edges(rng, n_variables, n_edges), rng.integers(0, counts)

    def costs(*variables):
        table = rng.normal(size=counts[list(variables)])
        table[rng.random(table.shape) < forbidden] = np.inf
        table[tuple(possible[list(variables)])] = rng.normal()
        return table

    return pm.MRF([costs(i) for i in range(n_variables)], edges, [costs(i, j) for i, j in edges])
