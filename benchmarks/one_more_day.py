"""The rows for a run that finds one more day in its sources' folders."""

import shutil
import sys
from collections.abc import Iterator

from bench import Bench, script
from digests import digests, require_same
from jobs import ATTRIBUTION, RFM, Job
from measuring import measure, timed
from table import Comparison, Row


def rows(bench: Bench) -> Iterator[Row]:
    yield one_more_day(bench, RFM, "freeze=true")
    yield one_more_day(bench, ATTRIBUTION)


def one_more_day(bench: Bench, job: Job, *settings: str) -> Row:
    first_runs, next_runs = [], []
    with bench.folder("day") as day:
        script("derive_inputs.py", "day", bench.inputs, day, *job.sources)
        folders = {source: day / source for source in job.sources}
        for source, history in job.files(bench.inputs).items():
            folders[source].mkdir()
            (folders[source] / "history.csv").symlink_to(history)
        for _ in range(bench.repeats):
            for folder in folders.values():
                (folder / "next-day.csv").unlink(missing_ok=True)
            first_runs.append(bench.first_run(job, folders, *settings))
            before = digests(bench, job)
            for source, file in job.files(day).items():
                shutil.copyfile(file, folders[source] / "next-day.csv")
            next_runs.append(timed(bench.run(job)))
        after = digests(bench, job)
        # A full refresh starts from the stored sources, so it would agree with a run that missed the new files.
        if after == before:
            sys.exit(f"one more day changed none of the results of {job.template}")
        measure(*bench.run(job), "--full-refresh")
        require_same(after, digests(bench, job), "one more day and a full refresh")
    return Comparison(f"`{job.template}`, one more day", "our first run", next_runs, first_runs)
