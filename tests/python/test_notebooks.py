"""The book's notebooks run, and their code has the right types."""

from pathlib import Path

import mypy.api
import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[2] / "book/src/notebooks"


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


@pytest.mark.parametrize("name", ["segments", "media-mix"])
def test_a_notebook_runs_and_shows_a_plot_and_the_report(name):
    cells = nbclient.execute(read(name), cwd=".").cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    assert any("image/png" in output for output in shown)
    assert shown[-1]["text/html"].startswith("<iframe")


def test_mypy_accepts_the_notebooks_and_rejects_wrong_parameters():
    def code(name):
        return "\n".join(cell.source for cell in read(name).cells if cell.cell_type == "code")

    files = {
        "segments.py": code("segments"),
        "mix.py": code("media-mix"),
        "wrong_name.py": code("segments").replace("bins=5", "bnis=5"),
        "wrong_type.py": code("segments").replace("bins=5", 'bins="5"'),
        "wrong_table.py": code("segments").replace("input=orders", 'input="orders.csv"'),
    }
    for name, text in files.items():
        Path(name).write_text(text)
    said = mypy.api.run(["--strict", *files])[0]
    faulted = {line.partition(":")[0] for line in said.splitlines() if ": error:" in line}
    assert faulted == {"wrong_name.py", "wrong_type.py", "wrong_table.py"}, said
