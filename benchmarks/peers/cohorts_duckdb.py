"""Monthly cohorts in DuckDB: cohorts_duckdb.py ORDERS OUTPUT_FOLDER cohorts [customer_cohorts]."""

import sys
from pathlib import Path

import duckdb

PREPARE = """
create table order_totals as
select customer_id, cast(min(ordered_at) as date) as day, sum(amount) as total
from order_lines
group by customer_id, order_id;

create table firsts as
select customer_id, min(day) as first_day, cast(date_trunc('month', min(day)) as date) as cohort
from order_totals
where total > 0
group by customer_id
"""
COHORTS = """
select cohort, datediff('month', cohort, day) as age,
       count(distinct customer_id) filter (where total > 0) as buyers, sum(total) as revenue
from order_totals
join firsts using (customer_id)
where day >= cohort
group by all
"""
CUSTOMERS = """
select customer_id, cohort, second_day - first_day as days_to_second_purchase
from firsts
left join (
    select customer_id, min(day) as second_day
    from order_totals
    join firsts using (customer_id)
    where total > 0 and day > first_day
    group by customer_id
) using (customer_id)
"""


def main(orders: Path, output: Path, tables: list[str]) -> None:
    duckdb.read_csv(str(orders)).create_view("order_lines")
    duckdb.execute(PREPARE)
    duckdb.execute(f"copy ({COHORTS}) to ?", [str(output / "cohorts.csv")])
    if "customer_cohorts" in tables:
        duckdb.execute(f"copy ({CUSTOMERS}) to ?", [str(output / "customer_cohorts.parquet")])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
