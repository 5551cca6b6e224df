"""Files as a job would read them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from marketkit import _native
from marketkit._arguments import split
from marketkit._frames import Frame, Library, library_of, streams, to_library


def read(
    path: str | PathLike[str] | Frame,
    kind: str,
    *,
    map: Mapping[str, str | None] | None = None,
    frames: Library | None = None,
    exact: bool = False,
    **settings: object,
) -> Any:
    """The table that a job would get from a file, a folder, a glob or a frame.

    Args:
        path: What to read. Vendors' exports are recognised.
        kind: What it holds, such as "orders", "ads", "events" or "touches".
        map: Fields with their columns, where those cannot be told.
        frames: The library of the result. The default is that of a frame that was given, or else Polars.
        exact: Gives amounts as decimals, in place of floats.
        settings: `timezone`, and how the files are written, such as `date_order="dmy"` or `sheet="Orders"`.
    """
    given, values = split({"path": path, "map": map, "exact": exact, **settings})
    library = library_of(given.values(), frames)
    return to_library(_native.read(kind, values, streams(given)), library)
