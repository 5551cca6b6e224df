"""The rows for large inputs under a hard cap on memory."""

from collections.abc import Iterator

from bench import Bench, script
from digests import digests, require_same
from floor import floor
from jobs import ATTRIBUTION, RFM, Job
from memory_cap import memory_cap
from table import Comparison, Row

CAP_BYTES = 2_000_000_000


def even(bench: Bench) -> Iterator[Row]:
    for job in (RFM, ATTRIBUTION):
        yield from under_cap(bench, job, skew=False)


def skewed(bench: Bench) -> Iterator[Row]:
    for job in (RFM, ATTRIBUTION):
        yield from under_cap(bench, job, skew=True)


def under_cap(bench: Bench, job: Job, skew: bool) -> Iterator[Row]:
    copies, small_runs, large_runs = bench.large_rows // bench.rows, [], []
    size = f"{bench.large_rows:,} {job.sources[0]}"
    with bench.folder("large") as large:
        flags = ["--copies", str(copies), *(["--skew"] if skew else [])]
        script("derive_inputs.py", "large", bench.inputs, large, *job.sources, *flags)
        data = job.files(large)
        # Without the cap first, which also warms the caches.
        bench.first_run(job, data)
        uncapped = digests(bench, job)
        for _ in range(bench.repeats):
            small_runs.append(bench.first_run(job, job.files(bench.inputs)))
            with memory_cap(CAP_BYTES) as capped:
                large_runs.append(bench.first_run(job, data, prefix=capped))
        require_same(digests(bench, job), uncapped, "the runs with and without the cap")

        work = f"`{job.template}`, {size} under a {CAP_BYTES / 1e9:g} GB cap"
        work += ", a tenth from one customer" if skew else ""
        yield Comparison(work, f"our {bench.rows:,}", large_runs, small_runs)
        # Now, since these inputs are too large to keep.
        if not skew:
            yield from floor(bench, size, list(data.values()))
        bench.delete_project()
