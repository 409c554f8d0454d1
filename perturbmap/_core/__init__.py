"""Bindings of the C core: buffers, the GIL and status codes, and no logic."""
