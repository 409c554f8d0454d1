"""Data that fixes too little, and input that is wrong."""

import pickle

import numpy as np
import pytest

import perturbmap as pm
from perturbmap.learn import FitWarning, fit_potentials, fit_weights
from tests.learn.problems import METHODS, exact_samples, grid_terms, mixed_terms

pytestmark = pytest.mark.filterwarnings("error::perturbmap.learn.FitWarning")
QUICK = {"rng": 0, "workers": 1, "effort": 0.15}
TERMS = grid_terms((2, 3))
LABELS = exact_samples(TERMS, [0.8, 0.5, 0.3], 400)
NOTHING = np.zeros((2, 3, 2))


def warned(match, fit, *arguments, **options):
    with pytest.warns(FitWarning, match=match):
        result = fit(*arguments, **QUICK, **options)
    assert not result.converged
    assert np.isfinite(result.history).all()
    assert np.isfinite(result.theta if fit is fit_weights else result.model.unary).all()
    return result


@pytest.mark.parametrize("method", METHODS)
def test_redundant_and_constant_terms(method):
    twice = warned(r"cannot fix theta\[1\] and theta\[3\],", fit_weights, [*TERMS, TERMS[1]], LABELS, method)
    once = fit_weights(TERMS, LABELS, method, **QUICK).theta
    assert twice.theta[1] + twice.theta[3] == pytest.approx(once[1], abs=0.1)
    constant = pm.MRF.grid(NOTHING + 0.1, weights=0)
    warned(r"cannot fix theta\[3\],", fit_weights, [*TERMS, constant], LABELS, method)
    assert fit_weights([*TERMS, TERMS[1]], LABELS, method, l2=1, **QUICK).converged


@pytest.mark.parametrize("method", METHODS)
def test_weights_driven_to_infinity(method):
    uniform = np.random.default_rng(0).integers(0, 2, (200, 1, 1)) * np.ones((2, 3), int)
    assert warned(r"theta\[1\] to infinity", fit_weights, TERMS[:2], uniform, method).theta[1] > 2
    assert fit_weights(TERMS[:2], uniform, method, l2=1, **QUICK).converged

    pinned, labels = NOTHING.copy(), LABELS.copy()
    pinned[0, 0, 1], labels[:, 0, 0] = 1, 0
    terms = [*TERMS, pm.MRF.grid(pinned, weights=0)]
    warned(r"drives theta\[3\] to infinity", fit_weights, terms, labels, method)
    labels[0, 0, 0] = 1
    assert fit_weights(terms, labels, method, **QUICK).converged


@pytest.mark.parametrize("method", METHODS)
def test_a_pair_never_seen(method):
    samples = np.random.default_rng(0).integers(0, 2, (200, 4))
    samples[:, 2] = samples[:, 1]
    edges = [(0, 1), (1, 2), (2, 3)]
    warned(r"edges\[1\] to infinity", fit_potentials, samples, edges, method, l2=0)
    assert fit_potentials(samples, edges, method, **QUICK).converged


@pytest.mark.parametrize("method", METHODS)
def test_a_variable_never_seen(method):
    samples = np.random.default_rng(0).integers(0, 2, (200, 4))
    samples[:, 3] = -1
    warned(r"cannot fix .*variable 3", fit_potentials, samples, [(0, 1), (1, 2)], method, l2=0)


def test_a_runaway_that_no_single_change_shows():
    tied = pm.MRF(np.zeros((2, 2)), [(0, 1)], weights=np.inf)
    warned(
        r"theta\[0\] to infinity", fit_weights, [pm.MRF([[0, 50], [0, 0]], []), tied], [[0, 0]], "likelihood"
    )


def test_chains_that_cannot_move_leave_their_weight_alone():
    terms = [pm.MRF([[0, 1], [0, 0]], []), pm.MRF(np.zeros((2, 2)), [(0, 1)], weights=np.inf)]
    labels = [[0, 0]] * 1000 + [[1, 1]] * 501
    assert warned("cannot fix", fit_weights, terms, labels, "sml").theta[0] == 0
    assert fit_weights(terms, labels).theta[0] == pytest.approx(np.log(1000 / 501))
    labels = [[0, -1]] * 1000 + [[1, -1]] * 300 + [[-1, 1]] * 201
    assert abs(warned("trap", fit_weights, terms, labels, "sml").theta[0]) < 2


def test_voids_everywhere_leave_local_methods_nothing():
    labels = exact_samples(TERMS, [0.8, 0.5, 0.3], 3000)
    labels[::2, :, 1] = labels[1::2, 0] = -1
    warned("beside a void", fit_weights, TERMS, labels, "pseudolikelihood")
    assert np.abs(fit_weights(TERMS, labels).theta - [0.8, 0.5, 0.3]).max() < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_the_scale_of_a_term_does_not_matter(method):
    scales = np.array([1e6, 1e-6, 1.0])
    scaled = fit_weights(
        [term.scaled(s) for term, s in zip(TERMS, scales, strict=True)], LABELS, method, **QUICK
    )
    np.testing.assert_allclose(
        scaled.theta * scales, fit_weights(TERMS, LABELS, method, **QUICK).theta, atol=0.05
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_cost_acts_like_a_constraint(method):
    unary, labels = TERMS[0].unary.copy(), LABELS[LABELS[:, 0, 0] == 0]
    fits = []
    for unary[0, 0, 1] in (1e9, np.inf):
        fits.append(fit_weights([pm.MRF.grid(unary, weights=0), *TERMS[1:]], labels, method, **QUICK))
    np.testing.assert_allclose(fits[0].theta, fits[1].theta, atol=0.08)


@pytest.mark.parametrize("method", METHODS)
def test_one_variable_and_one_label(method):
    lone = [pm.MRF([[0, 1]], [])]
    assert fit_weights(lone, [[0]] * 300 + [[1]] * 100, method, **QUICK).theta == pytest.approx(
        np.log(3), abs=0.08
    )
    warned("cannot fix", fit_weights, [pm.MRF.grid(np.ones((3, 1)))], np.zeros((5, 3), int), method)
    assert fit_potentials(np.zeros((5, 3), int), [(0, 1)], method, **QUICK).model.n_labels == 1


def test_nce_refuses_when_its_noise_is_nothing_like_the_data():
    stripes = np.broadcast_to(np.arange(60) // 3 % 2, (4, 60, 60))
    with pytest.raises(pm.NotApplicableError, match="pseudolikelihood"):
        fit_weights(
            grid_terms((60, 60)),
            stripes ^ (np.random.default_rng(0).random(stripes.shape) < 0.05),
            "nce",
            **QUICK,
        )


def test_any_array_is_taken_and_left_alone():
    expected = fit_weights(TERMS, LABELS).theta
    for labels in (
        LABELS.astype(bool),
        np.asfortranarray(LABELS, np.float32),
        LABELS.astype(np.uint8),
        LABELS.tolist(),
    ):
        assert np.array_equal(fit_weights(tuple(TERMS), labels).theta, expected)
        assert np.array_equal(labels, LABELS)
    assert np.array_equal(
        pickle.loads(pickle.dumps(fit_weights(TERMS, LABELS, progress=True))).theta, expected
    )
    flat = fit_potentials(LABELS.reshape(-1, 6), TERMS[0].edges).model.unary
    assert np.array_equal(fit_potentials(LABELS.astype(np.uint8), TERMS[0].edges).model.unary, flat)


CLAMPED = [TERMS[0].clamp([[-1, 1, -1], [-1, -1, -1]]), *TERMS[1:]]
TIED = [pm.MRF(np.zeros((3, 2)), [(0, 1), (1, 2)], weights=np.inf)]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "match"),
    [
        ((TERMS[0], LABELS), {}, TypeError, "terms must be a list"),
        (([], LABELS), {}, ValueError, "terms is empty"),
        (([TERMS[0], NOTHING], LABELS), {}, TypeError, r"terms\[1\]"),
        (([TERMS[1], pm.MRF.grid(NOTHING, connectivity=8)], LABELS), {}, ValueError, "another graph"),
        (([TERMS[1], pm.MRF.grid(np.zeros((2, 3, 3)))], LABELS), {}, ValueError, "same variables and labels"),
        ((TERMS, LABELS[:, :1]), {}, ValueError, "labels has shape"),
        ((TERMS, LABELS[:0]), {}, ValueError, "no example"),
        ((TERMS, 255 * LABELS), {}, ValueError, r"labels\[\d+, \d, \d\] is 255"),
        ((TERMS, LABELS / 2), {}, ValueError, "integer"),
        ((TERMS, 2 * LABELS - 1), {}, ValueError, "spins"),
        ((TERMS, 0 * LABELS - 1), {}, ValueError, "no labelled variable"),
        ((CLAMPED, np.zeros((2, 2, 3))), {}, ValueError, r"labels\[0, 0, 1\] is 0, but a term forbids"),
        ((mixed_terms(), [[2, 0, 0, 0, 0]]), {}, ValueError, r"labels\[0, 0\] is 2, but term 5 forbids"),
        ((TIED, [[0, -1, 1]]), {}, pm.InfeasibleError, "voids"),
        (([TERMS, TERMS], LABELS[:3]), {}, ValueError, "2 examples, but labels has 3"),
        (([TERMS, TERMS[:2]], LABELS[:2]), {}, ValueError, r"terms\[1\] has 2 models"),
        (([TERMS, TERMS], [LABELS[0], LABELS[1].T]), {}, ValueError, r"labels\[1\].*transpose"),
        ((TERMS, LABELS, "newton"), {}, ValueError, "method"),
        ((TERMS, LABELS), {"l2": -1}, ValueError, "l2"),
        ((TERMS, LABELS), {"solver": "exact"}, ValueError, "solver belongs"),
        ((TERMS, LABELS, "perturb"), {"solver": "fast"}, ValueError, "solver is"),
        ((TERMS, LABELS, "cd"), {"n_sweeps": 0}, ValueError, "n_sweeps"),
    ],
)
def test_bad_input_to_fit_weights(arguments, options, error, match):
    with pytest.raises(error, match=match):
        fit_weights(*arguments, **options)


@pytest.mark.parametrize(
    ("samples", "edges", "options", "match"),
    [
        ([0, 1], [], {}, "samples has shape"),
        ([[0, np.nan]], [], {}, r"samples\[0, 1\] is nan"),
        ([[0, 1]], [(0, 2)], {}, r"edges\[0, 1\]"),
        ([[0, 1]], [(1, 1)], {}, "self-loop"),
        ([[-1, 1], [1, 1]], [], {}, "spins"),
        ([[0, 2]], [], {"n_labels": 2}, r"samples\[0, 1\] is 2"),
        ([[0, 1]], [], {"n_labels": [2, 2, 2]}, "n_labels has shape"),
        ([[0, 60_000]], [(0, 1)], {}, "60,001 labels"),
    ],
)
def test_bad_input_to_fit_potentials(samples, edges, options, match):
    with pytest.raises(ValueError, match=match):
        fit_potentials(samples, edges, **options)
