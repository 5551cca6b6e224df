"""The rows in which marketkit takes turns with another program."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from bench import PEERS, Bench, script
from jobs import ATTRIBUTION, COHORTS, RFM, Job
from measuring import Command, Measured, measure, timed
from table import Comparison, Row

ENGINES = {"duckdb": "DuckDB", "polars": "Polars", "pandas": "pandas"}
FORMATS = {"csv": "CSV", "parquet": "Parquet"}
CUSTOMERS = """
select customer_id, recency_days, frequency, monetary, cluster
from customer_rfm left join customer_clusters using (customer_id)
where frequency > 0
"""
# The peer drops the conversions that have no touch.
CHANNELS = "select * from channel_credit where channel <> '(unattributed)'"


def in_turns(bench: Bench, ours: Callable[[], Measured], peer: Command) -> tuple[list[Measured], list[Measured]]:
    turns = [(ours(), timed(peer)) for _ in range(bench.repeats)]
    return [own for own, _ in turns], [other for _, other in turns]


def warmed(peer: Command) -> Command:
    """A first run fills caches, and is not counted."""
    measure(*peer)
    return peer


def rfm(bench: Bench) -> Iterator[Row]:
    for extension, name in FORMATS.items():
        data = RFM.files(bench.inputs, extension)
        peers: dict[str, Command] = {
            label: [sys.executable, PEERS / f"rfm_{engine}.py", data["orders"], bench.scratch]
            for engine, label in ENGINES.items()
        }
        _, fastest = min((timed(warmed(peer)).seconds, label) for label, peer in peers.items())
        runs = in_turns(bench, partial(bench.first_run, RFM, data), peers[fastest])
        script("check_against_peer.py", "rfm", bench.export(CUSTOMERS), bench.scratch)
        yield Comparison(f"`rfm`, from {name}", f"{fastest} and scikit-learn", *runs)


def cohorts(bench: Bench) -> Iterator[Row]:
    """The table `cohorts` alone and the whole job, each beside a script that works out the same."""
    data = COHORTS.files(bench.inputs)
    for name, job, tables in [
        ("the table `cohorts`", replace(COHORTS, select="cohorts"), ["cohorts"]),
        ("`cohorts`", COHORTS, list(COHORTS.results)),
    ]:
        peer: Command = [sys.executable, PEERS / "cohorts_duckdb.py", data["orders"], bench.scratch, *tables]
        for work, ours in [
            ("from CSV", partial(bench.first_run, job, data)),
            ("once the orders are loaded", partial(full_refresh, bench, job)),
        ]:
            runs = in_turns(bench, ours, warmed(peer))
            for table in tables:
                script("check_against_peer.py", table, bench.export(job.results[table]), bench.scratch)
            yield Comparison(f"{name}, {work}", "DuckDB, from CSV", *runs)


def full_refresh(bench: Bench, job: Job) -> Measured:
    """Every step again, on the sources that the project has stored."""
    return timed([*bench.run(job), "--full-refresh"])


def attribution(bench: Bench) -> Iterator[Row]:
    first_run = partial(bench.first_run, ATTRIBUTION, ATTRIBUTION.files(bench.inputs))
    for work, ours, extension in [
        ("from CSV", first_run, "csv"),
        ("after changing `lookback`", partial(new_lookback, bench), "parquet"),
    ]:
        files = ATTRIBUTION.files(bench.inputs, extension).values()
        peer: Command = [sys.executable, PEERS / "attribution_duckdb.py", *files, bench.scratch]
        runs = in_turns(bench, ours, warmed(peer))
        script("check_against_peer.py", "attribution", bench.export(CHANNELS), bench.scratch)
        yield Comparison(f"`attribution`, {work}", f"DuckDB, from {FORMATS[extension]}", *runs)


def new_lookback(bench: Bench) -> Measured:
    """In a new project, so that nothing is left of an earlier run with the peer's 30 days."""
    bench.delete_project()
    measure(*bench.new(ATTRIBUTION, ATTRIBUTION.files(bench.inputs)))
    set_lookback(bench, "14d")
    measure(*bench.run(ATTRIBUTION))
    set_lookback(bench, "30d")
    return timed(bench.run(ATTRIBUTION))


def set_lookback(bench: Bench, lookback: str) -> None:
    job = bench.project / "jobs/attribution.toml"
    text, found = re.subn(r'(?m)^lookback = "\w+"', f'lookback = "{lookback}"', job.read_text())
    if found != 1:
        sys.exit(f"expected one lookback in {job.name}, and found {found}")
    job.write_text(text)


def start(bench: Bench) -> Iterator[Row]:
    def demo() -> Measured:
        bench.delete_project()
        return timed([bench.marketkit, "new", "rfm", bench.project, "--run"])

    imports = "import pandas, sklearn.cluster"
    runs = in_turns(bench, demo, warmed([sys.executable, "-c", imports]))
    yield Comparison("`new rfm demo --run`", f"`{imports}`", *runs)
