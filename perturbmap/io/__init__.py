"""Models in files."""

from perturbmap.io.formats import read, write

__all__ = ["read", "write"]
