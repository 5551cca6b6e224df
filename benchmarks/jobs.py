"""The jobs that the benchmark times."""

from dataclasses import dataclass
from pathlib import Path

# Whole numbers, since a sum of floats depends on the order of the rows.
TOUCH_CREDIT = """
select model, channel, date_trunc('month', converted_at) as month, count(*) as touches, sum(position) as positions,
       sum(cast(conversions * 1000000000 as bigint)) as conversions, sum(cast(value * 1000000 as bigint)) as value
from touch_credit
group by all
"""


@dataclass(frozen=True)
class Job:
    template: str
    # The largest comes first.
    sources: tuple[str, ...]
    settings: tuple[str, ...]
    # The table at which a run stops, unless it does the whole job.
    select: str | None
    # For each result, the query whose rows stand for it when two runs are compared.
    results: dict[str, str]

    def files(self, folder: Path, extension: str = "csv") -> dict[str, Path]:
        return {source: folder / f"{source}.{extension}" for source in self.sources}


RFM = Job(
    template="rfm",
    sources=("orders",),
    settings=("k=6",),
    select=None,
    results={name: f"select * from {name}" for name in ("customer_rfm", "customer_clusters")},
)
COHORTS = Job(
    template="cohorts",
    sources=("orders",),
    settings=(),
    select=None,
    results={name: f"select * from {name}" for name in ("cohorts", "customer_cohorts")},
)
ATTRIBUTION = Job(
    template="attribution",
    sources=("touches", "conversions"),
    settings=("models=first_touch,last_touch,linear,time_decay,u_shaped",),
    select="channel_credit",
    results={"channel_credit": "select * from channel_credit", "touch_credit": TOUCH_CREDIT},
)
