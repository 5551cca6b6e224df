"""Projects: making one from a template, running it, and looking at its tables."""

import datetime
import html
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from marketkit import _native
from marketkit._arguments import split, to_json
from marketkit._errors import Error, UsageError
from marketkit._frames import Library, library_of, streams, to_library


class Project:
    """A project's folder. In a notebook, it shows its report.

    Args:
        dir: The folder with `marketkit.toml`.
        frames: The library of the frames that it gives.
    """

    def __init__(self, dir: str | PathLike[str] = ".", *, frames: Library = "polars") -> None:
        self._start(_native.Project(dir), library_of([], frames), [])

    def _start(self, native: _native.Project, library: Library, notes: list[str]) -> None:
        self._native, self._library = native, library
        #: What the last `run` or `set` decided and did, such as which column is which field.
        self.notes = notes

    @property
    def dir(self) -> Path:
        """The folder. Unless you named it, it goes when this object does."""
        return self._native.folder

    def run(
        self,
        job: str | None = None,
        *,
        as_of: str | datetime.date | None = None,
        select: str | Sequence[str] = (),
        full_refresh: bool = False,
        variables: Mapping[str, object] | None = None,
    ) -> "Project":
        """Runs all jobs or one, or only what the tables in `select` need. What is up to date is skipped."""
        tables = [select] if isinstance(select, str) else select
        arguments = {"job": job, "as_of": as_of, "select": tables, "full_refresh": full_refresh}
        self.notes = self._native.run(to_json({**arguments, "variables": variables or {}}))
        return self

    def set(self, **settings: object) -> "Project":
        """Changes settings in the project's files, for the next run. None puts one back to its default."""
        self.notes = self._native.set(to_json(settings))
        return self

    def check(self) -> list[dict[str, Any]]:
        """Finds mistakes without running. Gives the sources and each job's steps, with their columns."""
        chains: list[dict[str, Any]] = json.loads(self._native.check())
        return chains

    def table(self, name: str, *, exact: bool = False) -> Any:
        """A published table. Amounts are floats, or decimals if they are to be `exact`.

        Like `query`, it has the people who opted out too. To contact people, use an export.
        """
        return to_library(self._native.table(name, exact), self._library)

    def query(self, sql: str, *, exact: bool = False) -> Any:
        """The result of SQL on the published tables. `show tables` lists them."""
        return to_library(self._native.query(sql, exact), self._library)

    def explain(self, kind: str, id: str | float) -> dict[str, Any]:
        """The rows about one id in the sources and in each step, as in `explain("customer", 17850)`."""
        return {title: to_library(rows, self._library) for title, rows in self._native.explain(kind, str(id))}

    def report(self, *, with_people: bool = False) -> str:
        """The report as one page of HTML. Lists of people stay out unless it is `with_people`."""
        return self._native.report(with_people)

    def __repr__(self) -> str:
        return f"Project({str(self.dir)!r})"

    def __reduce__(self) -> tuple[object, ...]:
        if self._native.is_temporary:
            raise UsageError("this project's folder goes when it does, so it cannot be pickled", "make it with `dir=`")
        return _reopen, (self.dir, self._library)

    def _repr_html_(self) -> str | None:
        try:
            page = self.report()
        except Error:
            return None
        # The report's links would otherwise lead to the notebook's own address.
        page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            '<iframe title="Report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 800px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
        )


def _reopen(dir: Path, library: Library) -> Project:
    return Project(dir, frames=library)


def run(
    template: str | PathLike[str],
    /,
    *,
    dir: str | PathLike[str] | None = None,
    map: Mapping[str, str | None] | None = None,
    as_of: str | datetime.date | None = None,
    frames: Library | None = None,
    **arguments: object,
) -> Project:
    """Makes a project from a template, and runs it. Without data, it runs on a simulated sample.

    Args:
        template: Such as "rfm". The command `marketkit templates` lists them, with their sources and settings.
        dir: Keeps the project in this folder, with a copy of each frame. The same call can be made again, with
            other rows or settings, and another template is added to it.
        map: Fields with their columns, where those cannot be told. A key is FIELD, or SOURCE.FIELD.
        as_of: The last day that is seen.
        frames: The library of the project's frames. The default is that of the first one given, or else Polars.
        arguments: A frame or a path for each source, and the settings.
    """
    given, values = split({"map": map, "as_of": as_of, **arguments})
    library = library_of(given.values(), frames)
    native, notes = _native.run(str(template), dir, values, streams(given))
    project = Project.__new__(Project)
    project._start(native, library, notes)
    return project
