"""The README's chart: random batches from each store."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from page_tables import count_text, title_of
from peers import PeerResult
from stores import STORES

CHART_BATCH_SIZE = 512


def label_of(result: PeerResult) -> str:
    rate = count_text(result.rows_per_second[CHART_BATCH_SIZE])
    size = result.stored.bytes_per_entry
    return rate if size is None else f"{rate}  ({size:.1f} B)"


def name_of(result: PeerResult) -> str:
    store = STORES[result.store]
    version = "" if store.package == "spmap" else f" ({result.version})"
    return result.store + version + ("" if store.shuffle == "full" else " *")


def draw_panel(axes: Any, workload: str, results: Sequence[PeerResult]) -> None:
    ranked = sorted(results, key=lambda result: result.rows_per_second[CHART_BATCH_SIZE])
    rates = [result.rows_per_second[CHART_BATCH_SIZE] for result in ranked]
    names = [name_of(result) for result in ranked]
    colours = ["#1f6feb" if name.startswith("spmap") else "#9aa4af" for name in names]
    bars = axes.barh(names, rates, color=colours)
    axes.bar_label(bars, [label_of(result) for result in ranked], padding=3)
    axes.set_title(title_of(workload), loc="left", fontsize=10)
    axes.set_xlim(0, 1.65 * max(rates))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw_chart(results: Sequence[PeerResult], path: Path) -> None:
    results = [result for result in results if result.rows_per_second]
    workloads = list(dict.fromkeys(result.workload for result in results))
    figure = Figure(figsize=(11, 4.1), layout="constrained")
    panels = figure.subplots(1, len(workloads), squeeze=False)[0]
    for axes, workload in zip(panels, workloads, strict=True):
        draw_panel(axes, workload, [result for result in results if result.workload == workload])
    figure.suptitle(
        f"Rows per second in random batches of {CHART_BATCH_SIZE}: real data, warm file"
    )
    footnote = "In brackets: the peer's version, and bytes on disk for each entry."
    if any(STORES[result.store].shuffle != "full" for result in results):
        footnote += "   * Shuffles runs of rows; the others draw single rows."
    figure.supxlabel(footnote, fontsize=8)
    # Text stays text, and the same figures give the same bytes.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "spmap"}):
        figure.savefig(path, metadata={"Date": None})
