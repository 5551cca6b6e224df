"""Timing whole processes, for the benchmarks."""

import csv
import io
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    output: str


def measure(*command: str | Path) -> Measured:
    """Wall time and peak resident memory of one whole process."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed:\n{output}")
    return Measured(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output)


def median_seconds(runs: list[Measured]) -> float:
    return statistics.median(run.seconds for run in runs)


def query(marketkit: Path, project: Path, sql: str) -> list[list[str]]:
    result = measure(marketkit, "-C", project, "query", "--format", "csv", sql)
    return list(csv.reader(io.StringIO(result.output)))[1:]
