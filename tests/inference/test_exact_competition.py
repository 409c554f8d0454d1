"""Exact inference against the published results of the UAI competitions."""

import csv
import math
from decimal import Decimal

import numpy as np
import pytest

import perturbmap as pm
from tests.models import SHARED_DATA, needs_data

pytestmark = needs_data
UAI = SHARED_DATA / "uai"
# The larger ones take seconds each; `python -m bench.exact DIRECTORY` checks them all.
QUICK = ["CSP_11", "Grids_12", "Grids_13", "ObjectDetection_34", "Segmentation_11", "Segmentation_12"]


def to_its_digits(token):
    return pytest.approx(float(token), abs=0.51 * 10.0 ** Decimal(token).as_tuple().exponent)


def log10_z(model):
    return pm.log_partition(model, "exact").estimate / math.log(10)


@pytest.mark.parametrize("name", QUICK)
def test_published_ln_z_and_marginals(name):
    path = UAI / "pr_mar" / f"{name}.uai"
    model = pm.read(path)
    assert log10_z(model) == to_its_digits(path.with_suffix(".uai.PR").read_text().split()[-1])
    rows = zip(pm.marginals(model, "exact").probabilities, model.label_counts, strict=True)
    found = np.concatenate([[model.n_variables], *([count, *row[:count]] for row, count in rows)])
    published = np.array(path.with_suffix(".uai.MAR").read_text().split()[1:], dtype=float)
    np.testing.assert_allclose(found, published, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("name", ["Pedigree_12", "Promedus_24"])
def test_published_ln_z_with_evidence_and_larger_factors(name):
    path = UAI / "oddities" / f"{name}.uai"
    model = pm.read(path, evidence=f"{path}.evid")
    assert log10_z(model) == to_its_digits(path.with_suffix(".uai.PR").read_text().split()[-1])


def test_side_chains_with_uneven_label_counts():
    with (UAI / "reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["file"].startswith("protein")]
    assert rows
    for row in rows:
        model = pm.read(UAI / row["file"])
        assert pm.log_partition(model, "exact").estimate == to_its_digits(row["ln_z"])
        assert pm.solve(model, "exact").energy == to_its_digits(row["best_energy"])
