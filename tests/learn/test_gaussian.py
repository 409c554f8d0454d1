import numpy as np
import pytest
from scipy import sparse

from perturbmap.learn import FitWarning, fit_gaussian

pytestmark = pytest.mark.filterwarnings("error::perturbmap.learn.FitWarning")
METHODS = ["score_matching", "denoising_score_matching", "nce"]


def chain(n, n_samples, seed=0):
    precision = 1.5 * np.eye(n) - 0.6 * (np.eye(n, k=1) + np.eye(n, k=-1))
    samples = np.random.default_rng(seed).multivariate_normal(
        np.arange(n), np.linalg.inv(precision), n_samples
    )
    return samples, np.c_[: n - 1, 1:n], precision


@pytest.mark.parametrize("method", METHODS)
def test_a_chain_is_recovered(method):
    samples, edges, precision = chain(8, 8000)
    many, few = (fit_gaussian(part, edges, method, rng=0, workers=1) for part in (samples, samples[:200]))
    assert sparse.issparse(many.precision)
    assert many.precision.nnz == 8 + 2 * 7
    assert np.abs(many.mean - np.arange(8)).max() < 0.05
    assert abs(many.precision - precision).max() < min(0.1, abs(few.precision - precision).max() / 2)
    if method == "nce":
        log_z = (8 * np.log(2 * np.pi) - np.linalg.slogdet(many.precision.toarray())[1]) / 2
        assert many.log_z == pytest.approx(log_z, abs=0.02)


def test_a_complete_graph_gives_the_inverse_covariance():
    samples = chain(5, 50)[0]
    edges, covariance = np.argwhere(1 - np.eye(5)), np.cov(samples.T, bias=True)
    fit = fit_gaussian(samples, edges)
    np.testing.assert_allclose(fit.precision.toarray(), np.linalg.inv(covariance), atol=1e-9)
    assert fit.history[-1] == pytest.approx(-fit.precision.trace() / 2)
    noisy = fit_gaussian(samples, edges, "denoising_score_matching", sigma=0.5).precision.toarray()
    np.testing.assert_allclose(noisy, np.linalg.inv(covariance + 0.25 * np.eye(5)), atol=1e-9)


def test_the_gradient_vanishes_on_the_pattern():
    samples = chain(7, 60)[0]
    precision = fit_gaussian(samples, [(0, 3), (3, 1), (6, 3), (1, 2), (2, 1), (0, 1)]).precision.toarray()
    product = precision @ np.cov(samples.T, bias=True)
    assert np.abs((product + product.T) / 2 - np.eye(7))[precision != 0].max() < 1e-10


@pytest.mark.parametrize("method", METHODS)
def test_units_of_any_size(method):
    samples, edges, precision = chain(6, 3000)
    units = 10.0 ** np.array([-6, 5, 0, -3, 6, 6])
    fit = fit_gaussian(samples * units, edges, method, rng=0, workers=1)
    assert np.abs(fit.precision.toarray() * np.outer(units, units) - precision).max() < 0.15


def test_many_variables_stay_sparse():
    n = 100_000
    fit = fit_gaussian(np.random.default_rng(0).normal(size=(60, n)), np.c_[: n - 1, 1:n], workers=1)
    assert np.median(fit.precision.diagonal()) == pytest.approx(1.05, abs=0.05)


@pytest.mark.parametrize("method", ["score_matching", "nce"])
def test_degenerate_data(method):
    samples, edges, _ = chain(4, 100)
    samples[:, 2] = 2 * samples[:, 1]
    with pytest.warns(FitWarning, match="variable [012] to infinity"):
        fits = fit_gaussian(samples, edges, method), fit_gaussian([[0, 0], [1, 1]], [(0, 1)], method)
    assert all(np.isfinite([*fit.precision.data, *fit.history]).all() for fit in fits)
    assert fit_gaussian(samples, edges, "denoising_score_matching").converged
    samples[:, 2] = 0.1
    with pytest.raises(ValueError, match=r"samples\[:, 2\] is constant"):
        fit_gaussian(samples, edges, method)


def test_a_precision_that_is_no_law_is_reported():
    samples, edges, _ = chain(300, 5)
    with pytest.warns(FitWarning, match="not positive definite"):
        assert np.linalg.eigvalsh(fit_gaussian(samples, edges).precision.toarray())[0] < 0


@pytest.mark.parametrize(
    ("samples", "edges", "options", "match"),
    [
        ([1.0, 2.0], [], {}, "samples has shape"),
        ([[0, 1], [np.nan, 2]], [], {}, r"samples\[1, 0\] is nan"),
        (np.eye(3), [(0, 3)], {}, r"edges\[0, 1\]"),
        (np.eye(3), [], {"method": "cd"}, "method"),
        (np.eye(3), [], {"sigma": 1}, "sigma belongs"),
        (np.eye(3), [], {"method": "denoising_score_matching", "sigma": 0}, "sigma is"),
    ],
)
def test_bad_input(samples, edges, options, match):
    with pytest.raises(ValueError, match=match):
        fit_gaussian(samples, edges, **options)
