"""A call's arguments, split into its frames and JSON for the rest."""

import datetime
import decimal
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from marketkit._errors import UsageError
from marketkit._frames import is_frame

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}


def split(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """A list of frames becomes a list of their names. What is None is left out."""
    frames, values = {}, {}
    for name, value in arguments.items():
        if is_frame(value):
            frames[name] = value
        elif isinstance(value, list | tuple) and value and all(map(is_frame, value)):
            values[name] = [f"{name}_{number}" for number in range(1, len(value) + 1)]
            frames.update(zip(values[name], value, strict=True))
        elif value is not None:
            values[name] = value
    return frames, to_json(values)


def to_json(values: Mapping[str, Any]) -> str:
    def encode(name: str, value: object) -> str:
        try:
            return f"{json.dumps(name)}: {json.dumps(value, default=_plain, allow_nan=False)}"
        except (TypeError, ValueError) as error:
            fix = "give text, a finite number, a date, or a list or dict of those"
            raise UsageError(f"`{name}` cannot take that value: {error}", fix, name) from None

    return "{" + ", ".join(encode(name, value) for name, value in values.items()) + "}"


def _plain(value: Any) -> object:
    """The value as a job file would have it."""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time() and value.tzinfo is None:
        return value.date().isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        seconds = round(value.total_seconds())
        return next(f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if seconds % size == 0)
    if isinstance(value, set | frozenset) and len(value) > 1:
        raise TypeError("a set has no order")
    if isinstance(value, datetime.tzinfo):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, decimal.Decimal):
        return float(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes) and not is_frame(value):
        return list(value)
    raise TypeError(f"it is a {type(value).__name__}")
