"""The README's table: a line for each of a few results, made as the page's tables are."""

import statistics
from collections.abc import Iterable
from contextlib import suppress

from measure import table
from page_tables import (
    SPARSE_PIPELINES,
    count_text,
    large_file_text,
    machine,
    number_text,
    shown_columns,
    size_ratios,
    title_of,
)
from results import NotMeasured, Record, Results

#: What is measured, the peer, and how spmap does.
Line = tuple[str, str, str]


def speeds_text(records: Iterable[Record], ours: str, theirs: str) -> str:
    ratios = [record[theirs] / record[ours] for record in records]
    ends = dict.fromkeys(map(number_text, (min(ratios), max(ratios))))
    return f"{' to '.join(ends)} times as fast"


def first_epoch(results: Results) -> Line:
    what = "Packed random batches of 512, as SciPy matrices: the first epoch, which checks the file"
    return what, "SciPy in RAM", speeds_text(results.some("batches"), "first", "scipy")


def later_epochs(results: Results) -> Line:
    speeds = speeds_text(results.some("batches"), "packed to_scipy", "scipy")
    return "The same in later epochs †", "SciPy in RAM", speeds


def plain_epochs(results: Results) -> Line:
    speeds = speeds_text(results.some("batches"), "plain to_scipy", "scipy")
    return "The same from a plain file, which is the default †", "SciPy in RAM", speeds


def columns(results: Results) -> Line:
    records = shown_columns(results.some("columns", is_normalised=True))
    what = f"Packed cells: dense batches of {records[0]['count']:,} chosen genes, normalised †"
    return what, "SciPy in RAM", speeds_text(records, "packed", "scipy")


def sizes(results: Results) -> Line:
    ratios = size_ratios(results)
    shares = (
        f"{min(ratios):.0%} to {max(ratios):.0%} of it, {statistics.mean(ratios):.0%} on average"
    )
    return f"Packed size of {len(ratios)} matrices", "Compressed npz", shares


def loads(results: Results) -> Line:
    speeds = speeds_text(results.some("loads"), "packed", "compressed npz")
    what = "Loading and checking a whole packed matrix, on all cores"
    return what, "Compressed `load_npz`, on one", speeds


def tensorflow(results: Results) -> Line:
    record = results.one("tf.data", batch_size=512)
    speed = speeds_text([record], "spmap", min(SPARSE_PIPELINES, key=record.__getitem__))
    what = f"A shuffled tf.data epoch of {record['samples']:,} sparse digits, in batches of 512 †"
    return what, "The fastest of three pipelines without spmap", speed


def larger_than_ram(results: Results) -> Line:
    records = [results.one("large", step=step) for step in ("full default", "random reads")]
    own, disk = (record["samples"] / record["seconds"] for record in records)
    what = f"The first five seconds of a full shuffle of packed cells, {large_file_text(results)}"
    return what, "The disk's random reads a second", f"{own / disk:.0%} as many samples a second"


def slowest_product(results: Results) -> Line:
    records = results.some("math", operation="`x @ vector`")
    worst = min(records, key=lambda record: record["scipy"] / record["spmap"])
    title = title_of(worst["workload"]).lower()
    what = f"Packed `x @ vector` at its worst, on {title}, on all cores †"
    return what, "SciPy in RAM, on one", speeds_text([worst], "spmap", "scipy")


LINES = (
    *(first_epoch, later_epochs, plain_epochs, columns, sizes, loads),
    *(tensorflow, larger_than_ram, slowest_product),
)


def headline(results: Results) -> str:
    """A line whose measurement failed is left out, and page.py then says so."""
    lines = []
    for line in LINES:
        with suppress(NotMeasured):
            lines.append(line(results))
    entries = count_text(results.one("machine")["entries"])
    return (
        f"{table(['On real data', 'Against', 'spmap'], lines)}\n"
        "† spmap checks each piece of a file when it first reads it. These lines and the chart are"
        " timed after that pass.\n\n"
        f"For speeds, each real matrix has its rows repeated to {entries} entries, or to the size"
        " that the line gives. Packed, part of it may stay in the processor's cache, which much"
        f" larger data would not.\n{machine(results)}"
    )
