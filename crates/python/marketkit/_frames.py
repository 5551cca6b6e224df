"""Frames of any library, to Arrow streams and back. No library is imported until it is needed."""

import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, Literal, Protocol, TypeAlias

from marketkit import _native
from marketkit._errors import UsageError

Library: TypeAlias = Literal["pandas", "polars", "pyarrow"]
LIBRARIES: tuple[Library, ...] = ("pandas", "polars", "pyarrow")


class _Stream(Protocol):
    def __arrow_c_stream__(self, *args: Any, **kwargs: Any) -> object: ...


class _Columns(Protocol):
    @property
    def columns(self) -> object: ...


#: A frame of pandas or Polars, a table of PyArrow, or anything else that has an Arrow C stream.
Frame: TypeAlias = _Stream | _Columns


def _is_a(value: object, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def is_frame(value: object) -> bool:
    is_column = _is_a(value, "pandas", "Series") or _is_a(value, "polars", "Series")
    has_stream = hasattr(type(value), "__arrow_c_stream__") and not is_column
    return has_stream or _is_a(value, "pandas", "DataFrame") or _is_a(value, "polars", "LazyFrame")


def require_frame(name: str, value: object) -> None:
    if not is_frame(value):
        raise UsageError(f"`{name}` is not a frame", "give one of pandas, Polars or PyArrow", name)


def library_of(frames: Iterable[object], asked: Library | None = None) -> Library:
    """The one that was asked for, or else that of the first frame, or else Polars."""
    if asked is not None and asked not in LIBRARIES:
        raise UsageError(f"there are no frames of {asked!r}", 'give "pandas", "polars" or "pyarrow"', "frames")
    first = next(iter(frames), None)
    packages = {base.__module__.partition(".")[0] for base in type(first).__mro__}
    return asked or next((library for library in LIBRARIES if library in packages), "polars")


def streams(frames: Mapping[str, Any]) -> list[tuple[str, object, bool]]:
    """Each frame's name, its stream, and whether it is from pandas."""
    given: list[tuple[str, object, bool]] = []
    for name, frame in frames.items():
        require_frame(name, frame)
        if _is_a(frame, "pandas", "DataFrame"):
            given.append((name, _from_pandas(frame), True))
        else:
            given.append((name, frame.collect() if _is_a(frame, "polars", "LazyFrame") else frame, False))
    return given


def _from_pandas(frame: Any) -> object:
    columns = [
        ("_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name), values)
        for name, values in frame.items()
    ]
    for level, name in enumerate(frame.index.names):
        # An index of numbers without a name only counts the rows.
        values = frame.index.get_level_values(level)
        if name is None and values.dtype.kind not in "iuf":
            is_time = values.dtype.kind == "M" or _is_a(values, "pandas", "PeriodIndex")
            name = "date" if is_time else "index"
        if name is not None and all(str(name) != taken for taken, _ in columns):
            columns.append((str(name), values.to_series()))
    arrays = [_array(values) for _, values in columns]
    return import_module("pyarrow").table(arrays, names=[name for name, _ in columns])


def _array(values: Any) -> object:
    pyarrow = import_module("pyarrow")
    if _is_a(values.dtype, "pandas", "PeriodDtype"):
        values = values.dt.start_time
    elif _is_a(values.dtype, "pandas", "SparseDtype"):
        values = values.sparse.to_dense()
    try:
        array = pyarrow.array(values, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pyarrow.BaseExtensionType):
            return array
    except (pyarrow.ArrowException, OverflowError, TypeError):
        pass
    # Values of mixed types, or of a type that only Python has, are what they would be in a CSV file.
    return pyarrow.array(values.astype(object).map(str, na_action="ignore"), pyarrow.large_string(), from_pandas=True)


def to_library(table: _native.Table, library: Library) -> Any:
    if library == "polars":
        return import_module("polars").DataFrame(table)
    rows = import_module("pyarrow").table(table.without_views())
    return rows.to_pandas(date_as_object=False) if library == "pandas" else rows
