"""The errors that callers may want to tell apart. All are kinds of ValueError."""

CONFLICT = "model: no labelling is possible, since its hard constraints conflict"


class InfeasibleError(ValueError):
    """The model's hard constraints leave no labelling."""


class NotApplicableError(ValueError):
    """The named method cannot handle this model."""


class TooLargeError(ValueError):
    """The input is past a stated limit."""
