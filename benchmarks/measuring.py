"""Timing whole processes, for the benchmarks."""

import csv
import io
import os
import shlex
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

Command = list[str | Path]


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    output: str
    cpu_seconds: float


def measure(*command: str | Path) -> Measured:
    """Wall time and peak resident memory of one whole process."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        code = os.waitstatus_to_exitcode(status)
        ending = f"was killed by signal {-code}" if code < 0 else f"failed with status {code}"
        sys.exit(f"{shlex.join(map(str, command))} {ending}:\n{output}")
    return Measured(
        time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output, usage.ru_utime + usage.ru_stime
    )


def timed(*commands: Command) -> Measured:
    """Processes in turn, as one run. Earlier writes reach the disk first, so that it does not pay for them."""
    os.sync()
    runs = [measure(*command) for command in commands]
    seconds, cpu_seconds = sum(run.seconds for run in runs), sum(run.cpu_seconds for run in runs)
    return Measured(seconds, peak_gigabytes(runs), "".join(run.output for run in runs), cpu_seconds)


def peak_gigabytes(runs: list[Measured]) -> float:
    return max(run.gigabytes for run in runs)


def median_seconds(runs: list[Measured]) -> float:
    return statistics.median(run.seconds for run in runs)


def query(marketkit: Path, project: Path, sql: str) -> list[list[str]]:
    result = measure(marketkit, "-C", project, "query", "--format", "csv", sql)
    return list(csv.reader(io.StringIO(result.output)))[1:]
