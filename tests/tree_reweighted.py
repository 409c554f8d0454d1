"""The tree-reweighted bound on a 4-connected grid, split evenly between rows and columns, in plain NumPy."""

import numpy as np
from scipy.optimize import minimize

from tests.oracles import edge_tables


def _chains(own, pairs):
    """ln Z and marginals of chains along axis 0, with log potentials `own` and potentials `pairs`."""
    log_z = own.max(axis=-1).sum()
    own = np.exp(own - own.max(axis=-1, keepdims=True))
    beliefs, after = own.copy(), np.ones(own[0].shape)
    for t in range(len(own)):
        if t:
            beliefs[t] *= np.einsum("ca,cab->cb", beliefs[t - 1], pairs[t - 1])
        totals = beliefs[t].sum(axis=-1, keepdims=True)
        beliefs[t] /= totals
        log_z += np.log(totals).sum()
    for t in reversed(range(len(own) - 1)):
        after = np.einsum("cab,cb->ca", pairs[t], own[t + 1] * after)
        after /= after.sum(axis=-1, keepdims=True)
        beliefs[t] *= after
    return log_z, beliefs / beliefs.sum(axis=-1, keepdims=True)


def tree_reweighted(model, iterations=300):
    pairs = np.ones((2, *model.shape, model.n_labels, model.n_labels))
    pairs[model.topology.inside] = np.exp(-2 * np.array(edge_tables(model)))

    def bound(shifts):
        shifts = shifts.reshape(model.unary.shape)
        down, by_column = _chains(shifts - model.unary, pairs[0])
        across, by_row = _chains((-shifts - model.unary).swapaxes(0, 1), pairs[1].swapaxes(0, 1))
        return (down + across) / 2, (by_column - by_row.swapaxes(0, 1)).ravel() / 2

    start = np.zeros(model.unary.size)
    return minimize(
        bound, start, jac=True, method="L-BFGS-B", options={"maxiter": iterations, "ftol": 1e-7}
    ).fun
