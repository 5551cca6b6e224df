"""Frames of any library, to Arrow streams and back. No library is imported until it is needed."""

import datetime
import decimal
import numbers
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, Literal, Protocol, TypeAlias, cast

from marketkit import _native
from marketkit._errors import UsageError

Library: TypeAlias = Literal["pandas", "polars", "pyarrow"]
LIBRARIES: tuple[Library, ...] = ("pandas", "polars", "pyarrow")
# From here on, a float would lose an id's last digits.
_LARGEST_ID = 1e15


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
        fix = "add `.reset_index()`" if _is_a(value, "pandas", "Series") else "give one of pandas, Polars or PyArrow"
        raise UsageError(f"`{name}` is not a frame", fix, name)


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
        elif _is_a(frame, "polars", "DataFrame") or _is_a(frame, "polars", "LazyFrame"):
            given.append((name, _from_polars(frame), False))
        else:
            # A database keeps one result open at a time.
            given.append((name, import_module("pyarrow").table(frame) if len(frames) > 1 else frame, False))
    return given


def _from_polars(frame: Any) -> object:
    polars = import_module("polars")
    rows = frame.collect() if isinstance(frame, polars.LazyFrame) else frame
    objects = [column for column in rows if column.dtype == polars.Object]
    return rows.with_columns(polars.Series(own.name, _plain(own.to_list())) for own in objects) if objects else rows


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
        if name is not None and not any(
            str(name) == taken and values.equals(import_module("pandas").Index(own)) for taken, own in columns
        ):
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
        is_foreign = isinstance(getattr(array.type, "value_type", array.type), pyarrow.BaseExtensionType)
        # PyArrow takes every time for the kind of the first.
        is_mixed = values.dtype == object and pyarrow.types.is_temporal(array.type) and _mixes_times(values.dropna())
        if not (is_foreign or is_mixed or pyarrow.types.is_decimal256(array.type)):
            return array
    except (pyarrow.ArrowException, OverflowError, TypeError):
        pass
    return pyarrow.array(_plain([None if lacks else own for own, lacks in zip(values, values.isna(), strict=True)]))


def _mixes_times(values: Iterable[object]) -> bool:
    return len({own.tzinfo is None if isinstance(own, datetime.datetime) else None for own in values}) > 1


def _plain(values: list[Any]) -> list[Any]:
    """Values of mixed types, or of a type that only Python has: as floats, or as they would be in a CSV file."""

    def is_number(value: object) -> bool:
        is_real = isinstance(value, numbers.Real | decimal.Decimal)
        return is_real and not isinstance(value, bool) and abs(float(cast(float, value))) < _LARGEST_ID

    if all(own is None or is_number(own) for own in values):
        return [None if own is None else float(own) for own in values]
    has_commas = any(isinstance(own, str) and "," in own for own in values)

    def text(value: object) -> str:
        whole, _, decimals = str(value).partition(".")
        # Without its point, a number cannot be taken to have a thousands separator.
        if is_number(value) and decimals.isdigit() and (has_commas or len(decimals) == 3):
            return f"{whole}{decimals}e-{len(decimals)}" if int(decimals) else whole
        return str(value)

    return [None if own is None else text(own) for own in values]


def to_library(table: _native.Table, library: Library) -> Any:
    if library == "polars":
        return import_module("polars").DataFrame(table)
    rows = import_module("pyarrow").table(table.without_views())
    return rows.to_pandas(date_as_object=False) if library == "pandas" else rows
