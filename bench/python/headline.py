"""The README's table: a line for each of a few results, made as the page's tables are."""

import statistics
from collections.abc import Iterable
from contextlib import suppress

from measure import table
from page_tables import (
    SPARSE_PIPELINES,
    large_file_text,
    machine,
    number_text,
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


def batches(results: Results) -> Line:
    speeds = speeds_text(results.some("batches"), "packed to_scipy", "scipy")
    return (
        "Packed random batches of 512, as SciPy matrices, after a first epoch",
        "SciPy in RAM",
        speeds,
    )


def columns(results: Results) -> Line:
    records = results.some("columns", is_normalised=True)
    what = f"Packed cells: dense batches of {records[0]['count']:,} chosen genes, normalised"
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
    what = "A shuffled tf.data epoch of sparse MNIST, in batches of 512"
    return what, "The fastest of three pipelines without spmap", speed


def larger_than_ram(results: Results) -> Line:
    records = [results.one("large", step=step) for step in ("full default", "random reads")]
    own, disk = (record["samples"] / record["seconds"] for record in records)
    what = f"A full shuffle of packed cells, {large_file_text(results)}"
    return what, "The disk's random reads a second", f"{own / disk:.2f} samples for each"


def slowest_product(results: Results) -> Line:
    records = results.some("math", operation="`x @ vector`")
    worst = min(records, key=lambda record: record["scipy"] / record["spmap"])
    what = (
        f"Packed `x @ vector` at its worst, on {title_of(worst['workload']).lower()}, on all cores"
    )
    return what, "SciPy in RAM, on one", speeds_text([worst], "spmap", "scipy")


def headline(results: Results) -> str:
    """A line whose measurement failed is left out."""
    lines = []
    for line in (batches, columns, sizes, loads, tensorflow, larger_than_ram, slowest_product):
        with suppress(NotMeasured):
            lines.append(line(results))
    return table(["On real data", "Against", "spmap"], lines) + f"\n{machine(results)}"
