"""Learning parameters from labelled data."""
