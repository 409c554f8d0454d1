"""Solving one model again and again under Gumbel noise."""
