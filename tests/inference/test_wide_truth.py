"""The sources of truth for wide grids agree with enumeration and with each other."""

import numpy as np
import pytest

from tests import oracles, wide_truth


@pytest.mark.parametrize("name", ["mixed glass 3", "3-label glass 1"])
def test_strips_and_contraction_match_enumeration(name):
    model = wide_truth.MODELS[name](3)
    for truth in (wide_truth.strips(model, 2), wide_truth.contract(model)):
        assert truth.log_z == pytest.approx(oracles.log_z(truth.model), abs=1e-7)
        np.testing.assert_allclose(truth.marginals, oracles.marginals(truth.model), atol=1e-7)


def test_kac_ward_matches_a_transfer_matrix_and_contraction():
    truth = wide_truth.CASES["mixed glass 3, no field"](8)
    assert truth.log_z == pytest.approx(oracles.transfer_log_z(truth.model))
    truth = wide_truth.CASES["glass 1, no field"](20)
    assert truth.log_z == pytest.approx(wide_truth.contract(truth.model).log_z)
