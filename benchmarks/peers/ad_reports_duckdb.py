"""Load a folder of Google Ads reports in DuckDB, which is told their layout: ad_reports_duckdb.py FOLDER OUTPUT."""

import sys

import duckdb

if __name__ == "__main__":
    reports = f"read_csv('{sys.argv[1]}/*.csv', skip = 2, union_by_name = true, types = {{'Day': 'varchar'}})"
    duckdb.sql(f"copy (from {reports} where Day not like 'Total%') to '{sys.argv[2]}/ads.parquet'")
