"""One run of the benchmark: its folders, and its calls of marketkit.

A child's peak memory starts from its parent's, so this process never holds a table or imports Polars.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jobs import Job
from measuring import Command, Measured, timed

PEERS = Path(__file__).with_name("peers")


@dataclass(frozen=True)
class Bench:
    marketkit: Path
    inputs: Path
    scratch: Path
    rows: int
    large_rows: int
    reports: int
    repeats: int

    @property
    def project(self) -> Path:
        return self.scratch / "project"

    def delete_project(self) -> None:
        shutil.rmtree(self.project, ignore_errors=True)

    def new(self, job: Job, data: dict[str, Path], *settings: str) -> Command:
        flags = [word for source, path in data.items() for word in ("--data", f"{source}={path}")]
        flags += [word for setting in (*job.settings, *settings) for word in ("--set", setting)]
        return [self.marketkit, "new", job.template, self.project, *flags]

    def run(self, job: Job) -> Command:
        return [self.marketkit, "-C", self.project, "run", *(["--select", job.select] if job.select else [])]

    def first_run(self, job: Job, data: dict[str, Path], *settings: str, prefix: Sequence[str | Path] = ()) -> Measured:
        """From no project to the job's results."""
        self.delete_project()
        new = [*prefix, *self.new(job, data, *settings)]
        return timed(new, [*prefix, *self.run(job)]) if job.select else timed([*new, "--run"])

    def export(self, sql: str) -> Path:
        """The query's rows as a CSV file, which the next query replaces."""
        path = self.scratch / "query.csv"
        command: Command = [self.marketkit, "-C", self.project, "query", "--format", "csv", sql]
        with path.open("wb") as file:
            if subprocess.run(command, stdout=file).returncode:
                sys.exit(f"this query failed: {sql}")
        return path

    @contextmanager
    def folder(self, name: str) -> Iterator[Path]:
        """An empty folder, whose room on the disk is freed afterwards."""
        path = self.scratch / name
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path)


def script(name: str, *arguments: str | Path) -> None:
    """Runs a script of this folder in a process of its own. It says itself what is wrong."""
    if subprocess.run([sys.executable, Path(__file__).with_name(name), *arguments]).returncode:
        sys.exit(f"{name} failed")
