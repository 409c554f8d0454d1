"""Independent truth: enumeration and transfer matrices in plain NumPy, reading only a model's data."""

import itertools

import numpy as np
from scipy.special import logsumexp

from perturbmap.model.pairwise import Tables


def edge_tables(model):
    """Each edge's weighted cost table, in the order of model.edges."""
    inside, counts, pairwise = model.topology.inside, model.label_counts.ravel(), model.pairwise
    starts = getattr(pairwise, "start", None)
    starts = None if starts is None else starts[inside]
    tables = []
    for e, ((i, j), weight) in enumerate(zip(model.edges, model.weights[inside], strict=True)):
        if starts is not None:
            table = pairwise.values[starts[e] :][: counts[i] * counts[j]].reshape(counts[i], counts[j])
        else:
            table = pairwise.values if isinstance(pairwise, Tables) else pairwise.table(model.n_labels)
            table = table[: counts[i], : counts[j]]
        tables.append(
            np.multiply(weight, table, out=np.zeros(table.shape), where=(table != 0) & (weight != 0))
        )
    return tables


def energies_of(model, labels, noise=0.0):
    """The energies of (N, n_variables) labellings, with `noise` taken off the unary costs."""
    unary = (model.unary - noise).reshape(model.n_variables, -1)
    energies = unary[np.arange(model.n_variables), labels].sum(axis=1)
    for (i, j), table in zip(model.edges, edge_tables(model), strict=True):
        energies += table[labels[:, i], labels[:, j]]
    return energies


def enumerate_model(model, noise=0.0):
    """Every labelling, (N, n_variables), and its energy."""
    labels = np.indices(model.label_counts.ravel()).reshape(model.n_variables, -1).T
    return labels, energies_of(model, labels, noise)


def least_energy(model, noise=0.0):
    return enumerate_model(model, noise)[1].min()


def log_z(model):
    return logsumexp(-enumerate_model(model)[1])


def marginals(model):
    labels, energies = enumerate_model(model)
    p = np.exp(-energies - logsumexp(-energies))
    return np.array([np.bincount(column, p, model.n_labels) for column in labels.T]).reshape(
        model.unary.shape
    )


def transfer_log_z(model):
    """ln Z of a narrow 4-connected 2-D grid, carrying a table over one row's labels pixel by pixel."""
    height, width = model.shape
    tables = dict(zip(map(tuple, model.edges.tolist()), edge_tables(model), strict=True))

    def along(table, *axes):
        return table.reshape([model.n_labels if axis in axes else 1 for axis in range(width)])

    front = np.zeros((model.n_labels,) * width)
    for y, x in itertools.product(range(height), range(width)):
        i = y * width + x
        if y:
            joint = np.moveaxis(front, x, -1)[..., None] - tables[i - width, i]
            front = np.moveaxis(logsumexp(joint, axis=-2), -1, x)
        if x:
            front = front - along(tables[i - 1, i], x - 1, x)
        front = front - along(model.unary[y, x], x)
    return logsumexp(front)
