"""Do a template's job as an analyst would in DuckDB: run_peer.py TEMPLATE INPUTS OUT.

INPUTS has a folder of CSV files for each source, as every_template.py makes them. A peer reads those, and each table
that it puts in the schema `result` becomes a Parquet file in OUT. It knows its files' layout, and has no rejects,
checks, history, report or CSV exports.

A peer's first lines say what else it leaves out. There, each query after `peer:` must give the same numbers as the one
after `marketkit:`, which every_template.py checks.
"""

import importlib
import os
import sys
from pathlib import Path

import duckdb

JOBS = Path(__file__).resolve().parent


def main(template: str, inputs: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    os.chdir(inputs)
    duckdb.execute((JOBS / "shared.sql").read_text())
    name = template.replace("-", "_") + "_peer"
    if (script := JOBS / f"{name}.sql").exists():
        duckdb.execute(script.read_text())
    else:
        # scikit-learn's idle threads would otherwise spin, which counts as CPU time.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        # Some peers build on the scripts one folder up.
        sys.path.append(str(JOBS.parent))
        importlib.import_module(name).main()
    for (table,) in duckdb.execute("select table_name from duckdb_tables() where schema_name = 'result'").fetchall():
        duckdb.table(f"result.{table}").to_parquet(str(output / f"{table}.parquet"))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]).resolve())
