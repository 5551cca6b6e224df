"""The rows of the benchmark's Markdown table."""

from dataclasses import dataclass
from typing import Protocol

from measuring import Measured, median_seconds, peak_gigabytes

HEADER = "| work | against | seconds | theirs | ratio | peak GB | theirs | ratio |\n|---|---|--:|--:|--:|--:|--:|--:|"


class Row(Protocol):
    def markdown(self) -> str: ...


@dataclass(frozen=True)
class Comparison:
    work: str
    against: str
    ours: list[Measured]
    theirs: list[Measured]

    def markdown(self) -> str:
        seconds = median_seconds(self.ours), median_seconds(self.theirs)
        peaks = peak_gigabytes(self.ours), peak_gigabytes(self.theirs)
        time, memory = seconds[0] / seconds[1], peaks[0] / peaks[1]
        figures = (f"{figure:.2f}" for figure in (*seconds, time, *peaks, memory))
        return line(self.work, self.against, *figures)


@dataclass(frozen=True)
class Duration:
    work: str
    seconds: float
    gigabytes: float | None = None

    def markdown(self) -> str:
        peak = "" if self.gigabytes is None else f"{self.gigabytes:.2f}"
        return line(self.work, "", f"{self.seconds:.2f}", "", "", peak, "", "")


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
