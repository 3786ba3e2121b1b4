"""Interleaved timing, and the lines of the result tables."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 5

#: Does the work once, and returns the seconds that it took.
Contender = Callable[[], float]


def seconds_of(work: Callable[[], object]) -> float:
    """The time of one call. Freeing its result is not counted."""
    start = time.perf_counter()
    _result = work()
    return time.perf_counter() - start


def medians(contenders: Mapping[str, Contender]) -> dict[str, float]:
    """Each round measures every contender once, in alternating order, to share the noise."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for round_number in range(ROUNDS):
        for name in list(contenders)[:: -1 if round_number % 2 else 1]:
            figures[name].append(contenders[name]())
    return {name: statistics.median(seconds) for name, seconds in figures.items()}


def peak_memory_bytes() -> int:
    """Unlike getrusage's peak, this one is not inherited from the parent process."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def require(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(f"expected that {what}")


@dataclass(frozen=True)
class Score:
    """One line of the table of targets."""

    row: str
    what: str
    workload: str
    spmap: str
    baseline: str
    figure: float
    must_reach: float | None = None
    goal: float | None = None
    unit: str = "x"
    lower_is_better: bool = False

    def reaches(self, bound: float | None) -> bool:
        return bound is not None and (
            self.figure <= bound if self.lower_is_better else self.figure >= bound
        )

    def verdict(self) -> str:
        if self.reaches(self.goal):
            return "goal"
        if self.must_reach is None:
            return "" if self.goal is None else "below goal"
        return "reached" if self.reaches(self.must_reach) else "**short**"

    def cells(self) -> list[str]:
        sign, unit = "≤ " if self.lower_is_better else "", self.unit
        bounds = [
            "" if bound is None else f"{sign}{bound:,g}{unit}"
            for bound in (self.must_reach, self.goal)
        ]
        decimals = 2 if self.figure < 10 and not isinstance(self.figure, int) else 0
        figure = f"{self.figure:,.{decimals}f}{unit}"
        measured = [self.spmap, self.baseline, figure]
        return [self.row, self.what, self.workload, *measured, *bounds, self.verdict()]


def rate_text(per_second: float, unit: str) -> str:
    for scale, prefix in ((1e9, "G "), (1e6, "M "), (1e3, "k ")):
        if per_second >= 0.9995 * scale:
            return f"{per_second / scale:.3g} {prefix}{unit}/s"
    return f"{per_second:.3g} {unit}/s"


def size_text(size_bytes: float) -> str:
    for scale, unit in ((1e9, "GB"), (1e6, "MB")):
        if size_bytes >= 0.9995 * scale:
            return f"{size_bytes / scale:.3g} {unit}"
    return f"{size_bytes / 1e3:.3g} kB"


def time_text(seconds: float) -> str:
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(header)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *lines))


def score_table(scores: Iterable[Score]) -> str:
    header = [
        "Row",
        "What",
        "Workload",
        "spmap",
        "Baseline",
        "Figure",
        "Must reach",
        "Goal",
        "Verdict",
    ]
    return table(header, (score.cells() for score in scores))
