"""Bounds on ln Z, marginals and samples."""
