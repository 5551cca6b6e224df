"""Exceptions, warnings, pickles, threads and Ctrl-C, as Python's users expect them."""

import inspect
import os
import pickle
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import marketkit as mk


def test_an_exception_has_the_cause_and_the_fix_and_pickles(orders):
    with pytest.raises(ValueError) as raised:
        mk.stages.rfm(input=orders, bins=1)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.cause, error.parameter) == (mk.UsageError, "`bins` is 1", "bins")
    assert str(error) == "`bins` is 1\nfix: set `bins` to a number from 2 to 100"
    for wrong, said in [({"bnis": 5}, "did you mean `bins`"), ({"bins": "5"}, "bins"), ({"bins": object()}, "bins")]:
        with pytest.raises(mk.UsageError, match=said):
            mk.stages.rfm(input=orders, **wrong)


def test_a_warning_points_at_the_callers_line_and_can_be_an_error(orders):
    with pytest.warns(mk.MarketkitWarning) as warned:
        scored = mk.stages.rfm(input=orders, as_of="2025-12-31")
    assert [str(own.message) for own in warned] == scored.findings.warnings
    assert warned[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(mk.MarketkitWarning):
        mk.stages.rfm(input=orders, as_of="2025-12-31")


def test_a_pickled_model_is_applied_to_new_rows():
    def points(*values):
        return pl.DataFrame({"customer_id": [f"c{value}" for value in values], "x": values})

    fitted = pickle.loads(pickle.dumps(mk.stages.kmeans(input=points(1, 2, 3, 101, 102, 103), features=["x"], k=2)))
    high = fitted.table.filter(customer_id="c101")["cluster"].item()
    applied = mk.stages.kmeans(input=points(90, 200), features=["x"], k=2, model=fitted.model, freeze=True)
    assert applied.table["cluster"].to_list() == [high, high]
    with pytest.raises(mk.UsageError, match="not one of `rfm`"):
        mk.stages.rfm(input=points(1), model=fitted.model)


def test_a_signature_has_the_stages_parameters_and_defaults():
    assert inspect.signature(mk.stages.rfm).parameters["bins"].default == 5
    assert "bins: The highest score" in mk.stages.rfm.__doc__


def test_calls_on_several_threads_do_not_mix(orders):
    def total(factor):
        return mk.stages.rfm(input=orders.assign(amount=factor)).table["monetary"].sum()

    assert list(ThreadPoolExecutor(4).map(total, range(1, 9))) == [3 * factor for factor in range(1, 9)]


def test_a_broken_stream_is_an_error_and_the_next_call_works(orders):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise RuntimeError("the connection was lost")

    broken = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
    # Polars panics on this type.
    odd = pa.table({"n": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])})
    for rows in (broken, odd):
        with pytest.raises(mk.Error):
            mk.stages.sql(query="select * from rows", tables={"rows": rows})
    assert len(mk.stages.rfm(input=orders).table) == 2


def test_a_fork_is_refused_in_place_of_hanging(orders):
    mk.stages.rfm(input=orders)
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            mk.Project(".")
        except mk.UsageError as error:
            os._exit("spawn" not in error.fix)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


INTERRUPTED = """
import signal, threading, time
import marketkit as mk

signal.signal(signal.SIGINT, signal.default_int_handler)
ticks = []
def tick():
    while True:
        ticks.append(time.sleep(0.05))
threading.Thread(target=tick, daemon=True).start()
shop = mk.Project("shop")
try:
    shop.run()
except KeyboardInterrupt:
    print(len(ticks) > 10, shop.run(select="media_rows").table("media_rows").height > 0)
"""


def test_long_work_shows_progress_leaves_the_gil_and_stops_on_ctrl_c():
    subprocess.run([sys.executable, "-m", "marketkit", "new", "media-mix", "shop"], check=True)
    job, step = Path("shop/jobs/media-mix.toml"), 'stage = "media_mix"\n'
    job.write_text(job.read_text().replace(step, f"{step}draws = 10000\n"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], **pipes) as child:
        assert any("media_draws" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert child.communicate()[0] == "True True\n"
    shop = mk.Project("shop")
    assert shop.query("select status from run_log order by run_id")["status"].to_list() == ["failed", "succeeded"]
    assert "media_draws" not in shop.query("show tables")["name"]
