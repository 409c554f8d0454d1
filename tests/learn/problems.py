"""Learning problems with known answers, sampled by enumeration."""

import numpy as np
from scipy.special import softmax

import perturbmap as pm
from tests import oracles

CONSISTENT = ["likelihood", "cd", "sml", "pseudolikelihood", "ratio_matching", "nce"]
METHODS = [*CONSISTENT, "perturb"]


def grid_terms(shape=(3, 4), n_labels=2, seed=0):
    """A data term, a constant Potts term and an uneven one."""
    rng = np.random.default_rng(seed)
    nothing = np.zeros((*shape, n_labels))
    return [
        pm.MRF.grid(rng.normal(size=nothing.shape), weights=0),
        pm.MRF.grid(nothing),
        pm.MRF.grid(nothing, weights=rng.uniform(0, 2, (len(shape), *shape))),
    ]


def all_features(terms):
    """Every labelling that no term forbids, and each term's energy there."""
    labels = oracles.enumerate_model(terms[0])[0]
    features = np.stack([oracles.energies_of(term, labels) for term in terms], axis=1)
    allowed = np.isfinite(features).all(axis=1)
    return labels[allowed], features[allowed]


def exact_samples(terms, theta, count, seed=0):
    labels, features = all_features(terms)
    chosen = np.random.default_rng(seed).choice(len(labels), count, p=softmax(-features @ theta))
    return labels[chosen].reshape(count, *terms[0].shape)


def with_voids(labels, share, seed=0):
    return np.where(np.random.default_rng(seed).random(labels.shape) < share, -1, labels)


def distance(a, b):
    """The total variation between two small models."""
    p, q = (softmax(-oracles.enumerate_model(model)[1]) for model in (a, b))
    return np.abs(p - q).sum() / 2


def mixed_terms():
    """Every kind of pairwise cost on a graph with uneven label counts, repeats and hard constraints."""
    rng, counts = np.random.default_rng(0), [3, 2, 3, 3, 1]
    edges = [(0, 1), (2, 1), (2, 3), (3, 0), (1, 0), (4, 2), (0, 2)]
    nothing, unary = [np.zeros(k) for k in counts], [rng.normal(size=k) for k in counts]
    unary[3][1] = np.inf
    barred = np.zeros((3, 3))
    barred[2, 0] = np.inf
    return [
        pm.MRF(unary, []),
        pm.MRF(nothing, edges, weights=rng.normal(size=7)),
        pm.MRF(nothing, edges, pm.Quadratic(3), rng.random(7)),
        pm.MRF(nothing, edges, rng.normal(size=(3, 3))),
        pm.MRF(nothing, edges, [rng.normal(size=(counts[i], counts[j])) for i, j in edges]),
        pm.MRF(nothing, edges, barred, [0, 0, 0, 0, 0, 0, 1]),
    ]
