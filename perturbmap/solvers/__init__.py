"""MAP solvers, one module for each method."""
