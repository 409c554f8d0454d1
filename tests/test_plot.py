import math

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import perturbmap as pm


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def test_classes_keep_their_colours_and_negative_labels_are_clear(ax):
    assert pm.plot.labels([[-1, 2], [0, 2]], np.eye(2), colours=["red", "green", "blue"], ax=ax) is ax
    shown = ax.images[1].to_rgba(ax.images[1].get_array())
    assert [tuple(colour) for colour in shown[:, 1]] == [to_rgba("blue")] * 2
    assert tuple(shown[1, 0]) == to_rgba("red")
    assert shown[0, 0, 3] == 0


def test_a_volume_shows_one_slice(ax):
    volume = np.arange(60).reshape(5, 2, 6)
    pm.plot.labels(volume, ax=ax)
    pm.plot.image(volume, index=0, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), volume[2])
    assert ax.images[1].get_array().shape == (2, 6)
    assert ax.child_axes[0].get_ylabel() == "label"


def test_uncertainty_takes_marginals(ax):
    pm.plot.uncertainty(pm.Marginals.of(np.array([[1, 0], [0.5, 0.5]]), "exact"), ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), [[0, math.log(2)]])


def test_a_bracket_leaves_out_the_sides_that_it_lacks(ax):
    results = {
        4: pm.LogPartition(2, 3, 2.5, False, 0.95, "a"),
        1: pm.LogPartition(1, math.inf, 2, False, 0.95, "a"),
    }
    upper, _, lower, truth = pm.plot.bracket(results, truth=2.4, ax=ax).lines
    np.testing.assert_array_equal(upper.get_xydata(), [[1, math.nan], [4, 3]])
    np.testing.assert_array_equal(lower.get_ydata(), [1, 2])
    assert truth.get_ydata()[0] == 2.4


def test_bad_input(ax):
    with pytest.raises(ValueError, match="image has shape"):
        pm.plot.labels(np.zeros((2, 3), int), np.zeros((3, 2)), ax=ax)
    with pytest.raises(TypeError, match="log_partition"):
        pm.plot.bracket([1, 2], ax=ax)
