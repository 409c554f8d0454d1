"""Truth for wide 4-connected grids, in plain NumPy and SciPy.

`CASES` maps a name to a function of the grid's side that gives a `Truth`:
- "... strips": narrow strips joined by couplings of 1e-9, by transfer matrices;
- "... no field": zero-field planar models, by the Kac-Ward determinant.
`MODELS` has the same families at full width, where `contract` converges to the truth as its rank grows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import perturbmap as pm
from tests.models import glass, ising
from tests.oracles import edge_tables

JOINT = 1e-9


class Truth(NamedTuple):
    model: pm.MRF
    log_z: float
    marginals: np.ndarray


def total_variation(probabilities, truth):
    return np.abs(probabilities - truth).sum(axis=-1).mean() / 2


def photograph(side, strength, n_labels=2):
    """Labels for the grey levels of a noisy photograph, with contrast-sensitive Potts weights."""
    from skimage import data, transform

    image = transform.resize(data.camera(), (side, side))
    noisy = image + np.random.default_rng(0).normal(0, 0.2, image.shape)
    unary = (noisy[..., None] - np.linspace(0.3, 0.7, n_labels)) ** 2 / (2 * 0.3**2)
    squares = np.stack([(np.roll(image, -1, axis) - image) ** 2 for axis in (0, 1)])
    return pm.MRF.grid(unary, pm.Potts(), strength * np.exp(-squares / (2 * squares.mean())))


def potts_glass(side, strength, n_labels=3):
    rng = np.random.default_rng(0)
    unary = rng.uniform(-1, 1, (side, side, n_labels))
    return pm.MRF.grid(unary, pm.Potts(), rng.uniform(0, 2 * strength, (2, side, side)))


def _potentials(model):
    """exp(-cost) of the pixels, and of the edges down and to the right; ones outside the grid."""
    k = model.n_labels
    pairs = np.ones((2, *model.shape, k, k))
    pairs[model.topology.inside] = np.exp(-np.array(edge_tables(model)))
    return np.exp(-model.unary), pairs[0], pairs[1]


def _solve_strip(own, down, right):
    """ln Z and marginals, carrying a table over one row's labels pixel by pixel."""
    height, width, k = own.shape

    def row_weights(y):
        table = own[y, 0]
        for x in range(1, width):
            table = table[..., None] * (right[y, x - 1] * own[y, x])
        return table.ravel()

    def carry(table, matrices):
        for matrix in matrices:
            table = (table.reshape(k, -1).T @ matrix).ravel()
        return table

    rows, above, log_z = [row_weights(y) for y in range(height)], [], 0.0
    for y in range(height):
        table = rows[y] * (carry(above[-1], down[y - 1]) if y else 1)
        log_z += np.log(table.sum())
        above.append(table / table.sum())
    marginals, below = np.empty(own.shape), 1
    for y in reversed(range(height)):
        joint = above[y] * below
        for x in range(width):
            marginals[y, x] = joint.reshape(k**x, k, -1).sum(axis=(0, 2)) / joint.sum()
        below = carry(rows[y] * below, down[y - 1].swapaxes(1, 2))
        below /= below.max()
    return log_z, marginals


def strips(model, width):
    """The model with every width-th column of edges weakened to JOINT, and its truth to about 1e-6."""
    weights = model.weights.copy()
    weights[1, :, width - 1 :: width] = JOINT
    model = pm.MRF.grid(model.unary, getattr(model.pairwise, "values", model.pairwise), weights)
    parts = _potentials(model)
    solved = [_solve_strip(*(p[:, x : x + width] for p in parts)) for x in range(0, model.shape[1], width)]
    return Truth(model, sum(log_z for log_z, _ in solved), np.concatenate([m for _, m in solved], axis=1))


def kac_ward(couplings):
    """The Ising model without a field: Z = 2^n prod cosh(J) sqrt(det(1 - T)), T on directed edges."""
    model = ising(np.zeros(couplings.shape[1:]), couplings)
    strengths, ends = model.weights[model.topology.inside], model.edges
    tails, heads = np.concatenate([ends, ends[:, ::-1]]).T
    rows, columns = np.divmod(np.arange(model.n_variables), model.shape[1])
    directions = (columns + 1j * rows)[heads] - (columns + 1j * rows)[tails]

    def incidence(vertices):
        return sparse.csr_array((np.ones(len(vertices)), (np.arange(len(vertices)), vertices)))

    first, second = (incidence(heads) @ incidence(tails).T).nonzero()
    onward = heads[second] != tails[first]
    first, second = first[onward], second[onward]
    turns = np.exp(0.5j * np.angle(directions[second] / directions[first]))
    walk = sparse.csc_array((np.tanh(np.tile(strengths, 2))[first] * turns, (first, second)))
    factors = splu(sparse.eye_array(len(tails), format="csc") - walk)
    log_det = np.log(np.abs(factors.U.diagonal())).sum()
    log_z = model.n_variables * np.log(2) + np.log(np.cosh(strengths)).sum() + log_det / 2
    return Truth(model, log_z, np.full(model.unary.shape, 0.5))


def _balanced(own, down, right, n_rounds=1500):
    """The same product, with cost moved until each edge agrees with its ends on the best labels.

    Otherwise the rows above a boundary may favour labels that those below rule out, and truncation
    then drops the ones that matter.
    """
    own, down, right = (np.log(np.ascontiguousarray(part.T)) for part in (own, down, right))
    ends = [
        (down[..., :-1], 0, own[..., :-1]), (down[..., :-1], 1, own[..., 1:]),
        (right[..., :-1, :], 0, own[..., :-1, :]), (right[..., :-1, :], 1, own[..., 1:, :]),
    ]  # fmt: skip
    for _ in range(n_rounds):
        for pairs, axis, end in ends:
            shift = 0.9 * (end - pairs.max(axis=axis))
            pairs += np.expand_dims(shift, axis)
            end -= shift
    return np.exp(own.T), np.exp(down.T), np.exp(right.T)


def _boundaries(tensors, rank):
    """Before each row of (up, left, down, right) tensors, all earlier rows as a matrix product state."""
    state, log_scale = [np.ones((1, 1, 1))] * len(tensors[0]), 0.0
    for row in tensors:
        yield state, log_scale
        state, rest = list(state), np.ones((1, 1))
        for x, tensor in enumerate(row):
            grown = np.tensordot(state[x], tensor, (1, 0)).transpose(0, 2, 3, 1, 4)
            grown = rest @ grown.reshape(rest.shape[1], -1)
            basis, rest = np.linalg.qr(grown.reshape(len(rest) * tensor.shape[2], -1))
            state[x] = basis.reshape(-1, tensor.shape[2], basis.shape[1])
            log_scale += np.log(np.linalg.norm(rest))
            rest /= np.linalg.norm(rest)
        for x in reversed(range(len(row))):
            site = state[x] @ rest
            left, values, right = np.linalg.svd(site.reshape(len(site), -1), full_matrices=False)
            state[x], rest = right[:rank].reshape(-1, *site.shape[1:]), left[:, :rank] * values[:rank]
        log_scale += np.log(abs(rest.item()))


def contract(model, rank=16):
    """ln Z and marginals by boundary matrix product states (Verstraete and Cirac 2004)."""
    own, down, right = _balanced(*_potentials(model))
    (height, width), k = model.shape, model.n_labels

    def halves(pairs):
        left, values, rest = np.linalg.svd(pairs)
        roots = np.sqrt(values)[..., None, :]
        return left * roots, rest.swapaxes(-1, -2) * roots

    (to_down, from_up), (to_right, from_left), edge = halves(down), halves(right), np.ones((k, 1))

    def by_label(y, x):
        up, low = from_up[y - 1, x] if y else edge, to_down[y, x] if y < height - 1 else edge
        left, far = from_left[y, x - 1] if x else edge, to_right[y, x] if x < width - 1 else edge
        return np.einsum("k,ku,kl,kd,kr->kuldr", own[y, x], up, left, low, far)

    def extend(side, top, tensor, bottom):
        side = np.tensordot(np.tensordot(side, top, (0, 0)), tensor, ((0, 2), (1, 0)))
        return np.tensordot(side, bottom, ((0, 2), (0, 1)))

    split = [[by_label(y, x) for x in range(width)] for y in range(height)]
    whole = [[tensor.sum(axis=0) for tensor in row] for row in split]
    flipped = [[tensor.swapaxes(0, 2) for tensor in row] for row in whole[::-1]]
    pairs = zip(_boundaries(whole, rank), list(_boundaries(flipped, rank))[::-1], strict=True)
    marginals, log_zs = np.empty(own.shape), []
    for y, ((top, top_scale), (bottom, bottom_scale)) in enumerate(pairs):
        rights, left, log_z = [np.ones((1, 1, 1))], np.ones((1, 1, 1)), top_scale + bottom_scale
        for x in reversed(range(width)):
            side = extend(rights[-1], top[x].T, whole[y][x].swapaxes(1, 3), bottom[x].T)
            rights.append(side / np.linalg.norm(side))
            log_z += np.log(np.linalg.norm(side))
        for x in range(width):
            sides = np.array([extend(left, top[x], tensor, bottom[x]) for tensor in split[y][x]])
            shares = np.tensordot(sides, rights[width - 1 - x], 3)
            marginals[y, x], left = shares / shares.sum(), sides.sum(axis=0) / np.linalg.norm(sides)
        log_zs.append(log_z)
    return Truth(model, float(np.median(log_zs)), marginals)


def _square_glass(side, strength, mixed):
    return glass((side, side), strength, mixed=mixed)


MODELS = {
    "glass 1": partial(_square_glass, strength=1, mixed=False),
    "glass 3": partial(_square_glass, strength=3, mixed=False),
    "mixed glass 1": partial(_square_glass, strength=1, mixed=True),
    "mixed glass 3": partial(_square_glass, strength=3, mixed=True),
    "weak photograph": partial(photograph, strength=0.5),
    "medium photograph": partial(photograph, strength=2),
    "strong photograph": partial(photograph, strength=6),
    "3-label photograph": partial(photograph, strength=2, n_labels=3),
    "3-label glass 1": partial(potts_glass, strength=1),
    "3-label glass 3": partial(potts_glass, strength=3),
}


def _in_strips(name, side=96):
    model = MODELS[name](side)
    return strips(model, 12 if model.n_labels == 2 else 8)


def _without_field(name, side=96):
    return kac_ward(MODELS[name](side).weights)


CASES = {f"{name}, strips": partial(_in_strips, name) for name in MODELS} | {
    f"{name}, no field": partial(_without_field, name) for name in list(MODELS)[:4]
}
