"""Fit a model's parameters to labelled data, with or without its partition function."""

from perturbmap.learn.fit import fit_potentials, fit_weights
from perturbmap.learn.gaussian import fit_gaussian
from perturbmap.learn.results import FitWarning, GaussianFit, PotentialsFit, WeightsFit

__all__ = [
    "FitWarning",
    "GaussianFit",
    "PotentialsFit",
    "WeightsFit",
    "fit_gaussian",
    "fit_potentials",
    "fit_weights",
]
