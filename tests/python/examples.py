"""Each stage's example on frames of each library, against the tables that its job left in this folder."""

import json
import keyword
import sys
import warnings
from pathlib import Path

import polars as pl
import polars.selectors as cs
from polars.testing import assert_frame_equal

import marketkit as mk

LIBRARIES = {
    "polars": lambda rows: rows,
    "pyarrow": lambda rows: rows.to_arrow(),
    # As one stage's result would be handed to the next.
    "pandas": lambda rows: plain(rows).to_pandas(),
}


def plain(rows):
    return rows.with_columns(cs.decimal().cast(pl.Float64))


def assert_same(ours, theirs, library):
    assert type(ours).__module__.startswith(library), type(ours)
    theirs = plain(theirs)
    ours = pl.from_pandas(ours).cast(theirs.schema) if library == "pandas" else pl.DataFrame(ours)
    # The time that sampling took is among a media mix's checks.
    ours, theirs = (rows.remove(name="sampling_seconds") if "name" in rows else rows for rows in (ours, theirs))
    assert_frame_equal(ours.sort(ours.columns), theirs.sort(ours.columns), rel_tol=1e-12, abs_tol=1e-12)


def compare(stage, example, library):
    def stored(name):
        return pl.read_parquet(f"{stage}/{name}.parquet")

    result = getattr(mk.stages, stage)(
        **{name + "_" * keyword.iskeyword(name): value for name, value in example["parameters"].items()},
        tables={name: LIBRARIES[library](stored(name)) for name in example["inputs"]},
        timezone=example["timezone"],
        as_of=example["as_of"],
        secret=Path(stage, "keys/secret.key").read_bytes(),
    )
    assert_same(result.table, stored("result"), library)
    for parameter, name in example["sides"]:
        assert_same(result.tables[parameter], stored(name), library)


warnings.simplefilter("ignore", mk.MarketkitWarning)
examples, failures = json.loads(Path("examples.json").read_text()), 0
assert set(mk.stages.__all__) - set(examples) == {"private_totals"}
for stage, example in examples.items():
    for library in LIBRARIES:
        try:
            compare(stage, example, library)
        except Exception as error:
            print(f"{stage} on {library}: {error}")
            failures += 1
sys.exit(failures > 0)
