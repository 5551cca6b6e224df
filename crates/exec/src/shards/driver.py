"""Runs marketkit's tasks as Spark tasks. Its input is a line of settings, then a line for each list of tasks."""

import json
import os
import subprocess
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark import SparkContext


def work(binary: str, task: str) -> str:
    """On an executor. An error in the data comes back as an answer; a crash raises, and Spark tries again."""
    from pyspark import TaskContext

    context = TaskContext.get()
    cores = str(context.cpus() if context else 1)
    environment = {**os.environ, "POLARS_MAX_THREADS": cores, "RAYON_NUM_THREADS": cores}
    done = subprocess.run([binary, "work"], input=task, capture_output=True, encoding="utf-8", env=environment)
    if done.returncode != 0:
        raise RuntimeError(f"{binary} ended with status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def start(settings: dict[str, Any]) -> "SparkContext":
    import pyspark

    # A cluster on this machine starts its executors from the installed package, with this Python.
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    conf = pyspark.SparkConf().set("spark.ui.showConsoleProgress", "false").setAll(settings["conf"].items())
    if (settings["master"] or "local").startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return pyspark.SparkContext(settings["master"], "marketkit", conf=conf)


def cause(error: Exception) -> str:
    """Of Python's lines and Java's, the last of Python's that names an error says the most."""
    lines = [line for line in str(error).splitlines() if "Error: " in line or "Exception: " in line]
    own = [line for line in lines if line.partition(": ")[0].isalpha()]
    return (own or lines or [f"{type(error).__name__}: {error}"])[-1].strip()


def main() -> None:
    # Whatever Spark prints goes to the log.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    settings, spark = json.loads(sys.stdin.buffer.readline()), None
    try:
        spark = start(settings)
        print(json.dumps({"Ok": spark.defaultParallelism}), file=answers, flush=True)
        for line in sys.stdin.buffer:
            tasks = json.loads(line)
            try:
                done = spark.parallelize(tasks, len(tasks)).map(partial(work, settings["binary"])).collect()
                answer: dict[str, object] = {"Ok": done}
            except Exception as error:
                answer = {"Err": cause(error)}
            print(json.dumps(answer), file=answers, flush=True)
    except Exception as error:
        print(json.dumps({"Err": cause(error)}), file=answers, flush=True)
        raise
    finally:
        if spark:
            spark.stop()


main()
