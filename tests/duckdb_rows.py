"""Prints DuckDB's rows for each query on standard input, as a line of JSON.

The tables `t` and `u` are the Parquet files in the folders of those names.
"""

import json
import sys

import duckdb

database = duckdb.connect()
database.execute("set timezone = 'UTC'; set threads = 1")
for table in "tu":
    database.execute(f"create view {table} as from '{table}/*.parquet'")
for query in sys.stdin:
    # As text, so that dates and intervals are spelled as DuckDB spells them.
    rows = database.sql(query).project("columns(*)::varchar").fetchall()
    print(json.dumps(rows))
