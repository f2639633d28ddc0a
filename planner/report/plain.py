"""Values in the types of strict JSON."""

import math
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any


def builtin(value: Any) -> Any:
    """In the types of strict JSON, with None for what is infinite or undefined."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [builtin(item) for item in value]
    if isinstance(value, PathLike):
        return fspath(value)
    return builtin(value.tolist() if hasattr(value, "tolist") else float(value))
