"""What all results share."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"<{value.dtype} array {value.shape}>"
    return f"{value:.10g}" if isinstance(value, float) else repr(value)


class Result:
    """Base of `@dataclass(frozen=True, repr=False, eq=False)` results: a repr that fits a line or two."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __repr__(self) -> str:
        shown = ((field.name, getattr(self, field.name)) for field in fields(self) if field.repr)
        text = ", ".join(f"{name}={_brief(value)}" for name, value in shown if value is not None)
        return f"{type(self).__name__}({text})"
