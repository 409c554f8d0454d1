import numpy as np
import pytest

import perturbmap as pm
from bench.quality import GRABCUT, errors, grabcut_case, ranking_auc, stereo_case
from tests.models import needs_data


def test_auc_counts_ties_as_half():
    assert ranking_auc(np.array([3, 1, 1, 0]), np.array([True, True, False, False])) == 3.5 / 4


@needs_data
@pytest.mark.parametrize("name", GRABCUT)
def test_grabcut_lasso(name):
    assert errors(*grabcut_case(name), 0).mean() < 0.08


@needs_data
def test_tsukuba():
    model, truth = stereo_case("tsukuba")
    wrong = errors(model, truth, 1)
    assert wrong.mean() < 0.05
    assert ranking_auc(pm.marginals(model, rng=0).entropy[~np.isnan(truth)], wrong) >= 0.8
