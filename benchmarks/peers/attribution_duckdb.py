"""Five rule models of attribution in DuckDB: attribution_duckdb.py TOUCHES CONVERSIONS OUTPUT_FOLDER.

It writes the credit of each touch and of each channel, with the `attribution` template's default lookback and
half-life. Conversions without a touch are left out.
"""

import sys
from pathlib import Path

import duckdb

MODELS = ["first_touch", "last_touch", "linear", "time_decay", "u_shaped"]
TOUCH_CREDIT = """
select conversion_id, channel, touched_at, value,
       if(position = 1, 1e0, 0) as first_touch,
       if(position = touch_count, 1e0, 0) as last_touch,
       1e0 / touch_count as linear,
       weight / total_weight as time_decay,
       case
           when touch_count < 3 then 1e0 / touch_count
           when position between 2 and touch_count - 1 then 0.2e0 / (touch_count - 2)
           else 0.4e0
       end as u_shaped
from (
    select conversion_id, channel, touched_at, value,
           power(0.5, date_diff('second', touched_at, converted_at) / 86400 / 7) as weight,
           row_number() over (journey order by touched_at, channel) as position,
           count(*) over journey as touch_count,
           sum(weight) over journey as total_weight
    from touches
    join conversions using (customer_id)
    where touched_at <= converted_at and touched_at >= converted_at - interval '30 days'
    window journey as (partition by conversion_id)
)
"""
CHANNEL_CREDIT = " union all ".join(
    f"select '{model}' as model, channel, sum({model}) as conversions, sum({model} * value) as value "
    "from touch_credit group by channel"
    for model in MODELS
)


def main(touches: Path, conversions: Path, output: Path) -> None:
    sources = f"with touches as (from {literal(touches)}), conversions as (from {literal(conversions)})"
    duckdb.execute(f"create table touch_credit as {sources} {TOUCH_CREDIT}")
    duckdb.execute(f"copy touch_credit to {literal(output / 'touch_credit.parquet')}")
    duckdb.execute(f"copy ({CHANNEL_CREDIT} order by model, channel) to {literal(output / 'channel_credit.csv')}")


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
