"""How large a model may be. Shapes are checked before anything is copied."""

from perturbmap._errors import TooLargeError

MAX_VARIABLES = 2**29
MAX_LABELS = 2**16
MAX_UNARY_ENTRIES = 2**32
MAX_EDGES = 2**30
MAX_OFFSETS = 1024


def check_limit(name: str, count: int, what: str, limit: int) -> None:
    if count > limit:
        raise TooLargeError(f"{name} has {count:,} {what}, but the limit is {limit:,}")


def check_size(name: str, n_variables: int, n_labels: int) -> None:
    if n_variables == 0 or n_labels == 0:
        raise ValueError(f"{name} has {n_variables} variables and {n_labels} labels; it needs one of each")
    check_limit(name, n_variables, "variables", MAX_VARIABLES)
    check_limit(name, n_labels, "labels", MAX_LABELS)
    check_limit(name, n_variables * n_labels, "variables times labels", MAX_UNARY_ENTRIES)
