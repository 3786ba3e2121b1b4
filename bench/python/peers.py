"""Random batches from a warm file: spmap beside the other stores, each in its own process."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from matrices import CELL_COUNTS, NORMALISED_CELLS
from measure import medians, rate_text, size_text, table
from results import Record
from stores import STORES, holds_counts
from workloads import Workspace

BATCH_SIZES = (32, 512)


@dataclass(frozen=True)
class Stored:
    """Sizes are those of the matrix itself, never of its repetitions."""

    size_bytes: int
    #: Beyond the size of a store that has only the first row.
    bytes_per_entry: float | None
    is_exact: bool


@dataclass(frozen=True)
class PeerResult:
    store: str
    version: str
    workload: str
    stored: Stored
    #: By batch size. Empty for a store that cannot read rows.
    rows_per_second: dict[int, float]

    @staticmethod
    def from_record(record: Record) -> "PeerResult":
        rates = {int(size): rate for size, rate in record["rows_per_second"].items()}
        names = record["store"], record["version"], record["workload"]
        return PeerResult(*names, Stored(**record["stored"]), rates)


@dataclass
class Comparison:
    results: list[PeerResult] = field(default_factory=list)
    #: Sentences on the stores that are missing from the results, or lossy.
    notes: list[str] = field(default_factory=list)


class StoreDied(RuntimeError):
    pass


class StoreProcess:
    def __init__(self, python: str, store: str, cleanup: ExitStack) -> None:
        self._store = store
        self.failure: str | None = None
        command = [python, "-Wignore", str(Path(__file__).with_name("store_process.py")), store]
        self._process = cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self.version: str | None = self.ask("version")

    def ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        if self._process.poll() is None:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            if answer := self._process.stdout.readline():
                return json.loads(answer)
        self.failure = f"{self._store} ended with status {self._process.wait()} at {request[0]}"
        raise StoreDied(self.failure)

    def measure(self, *request: object) -> Any:
        """As ask(), but a peer that has failed gives NaN, and so costs only its own figures."""
        if STORES[self._store].package == "spmap":
            return self.ask(*request)
        if self.failure is None:
            with suppress(StoreDied):
                return self.ask(*request)
            print(self.failure, file=sys.stderr)
        return math.nan


Processes = dict[str, StoreProcess]


def peer_workloads(space: Workspace) -> list[str]:
    """The other stores are mostly made for cells. Generated images are the case of short rows."""
    if not space.real:
        return space.selected("images")
    kinds = (CELL_COUNTS, NORMALISED_CELLS)
    cells = [name for name in space.workloads if any(fnmatchcase(name, kind) for kind in kinds)]
    return cells or list(space.workloads[:1])


def start_stores(pythons: Sequence[str], cleanup: ExitStack) -> Processes:
    """Each store runs under the first interpreter that has it."""
    processes = {}
    for store in STORES:
        for python in (sys.executable, *pythons):
            process = StoreProcess(python, store, cleanup)
            if process.version is not None:
                processes[store] = process
                break
    return processes


def write_stores(processes: Processes, source: Path, scratch: Path) -> dict[str, Stored]:
    def write(store: str) -> Any:
        (scratch / store).mkdir(parents=True)
        return processes[store].measure("write", str(source), str(scratch / store))

    # Writing is not timed. Each writer holds the workload, so more of them would need much memory.
    with ThreadPoolExecutor(2) as pool:
        answers = dict(zip(processes, pool.map(write, processes), strict=True))
    os.sync()  # Writing back must not compete with the rounds.
    return {store: Stored(**answers[store]) for store, p in processes.items() if not p.failure}


def time_stores(processes: Processes) -> dict[str, dict[int, float]]:
    """Rows a second, by store and batch size."""
    readers = {store: process for store, process in processes.items() if STORES[store].reads_rows}
    for process in readers.values():
        process.measure("warm_up")
    rates: dict[str, dict[int, float]] = {store: {} for store in processes}
    for size in BATCH_SIZES:
        rounds = {store: partial(p.measure, "time_round", size) for store, p in readers.items()}
        for store, seconds in medians(rounds).items():
            rates[store][size] = 1 / seconds
    return rates


def compare_on(
    workload: str, space: Workspace, installed: Processes, comparison: Comparison
) -> None:
    processes = dict(installed)
    if not holds_counts(space.real[workload] if space.real else space.matrix(workload)):
        for store in (store for store in installed if STORES[store].counts_only):
            comparison.notes.append(f"{store} stores only counts, so it cannot hold {workload}.")
            del processes[store]
    if not space.real:
        # Row K has that size already.
        processes = {store: p for store, p in processes.items() if STORES[store].reads_rows}
    scratch = space.scratch / "stores"
    stored = write_stores(processes, space.source(workload), scratch)
    rates = time_stores(processes)
    shutil.rmtree(scratch)
    for store, process in processes.items():
        if process.failure:
            comparison.notes.append(f"{store} failed, so it has no figures for {workload}.")
            continue
        if not stored[store].is_exact:
            comparison.notes.append(f"{store} rounds the values of {workload}.")
        result = PeerResult(store, str(process.version), workload, stored[store], rates[store])
        comparison.results.append(result)
        space.results.add("stores", **asdict(result))


def compare_peers(space: Workspace, pythons: Sequence[str]) -> Comparison:
    comparison = Comparison()
    if not (workloads := peer_workloads(space)):
        return comparison
    with ExitStack() as cleanup:
        installed = start_stores(pythons, cleanup)
        for workload in workloads:
            print(f"Comparing the stores on {workload}", file=sys.stderr)
            compare_on(workload, space, installed, comparison)
    if missing := [store for store in STORES if store not in installed]:
        comparison.notes.append(f"Not installed: {'; '.join(missing)}.")
    space.results.add("notes on stores", "", notes=comparison.notes)
    return comparison


def cells_of(result: PeerResult) -> list[str]:
    stored, rates = result.stored, result.rows_per_second
    return [
        *(result.workload, result.store, result.version, STORES[result.store].shuffle),
        size_text(stored.size_bytes),
        "" if stored.bytes_per_entry is None else f"{stored.bytes_per_entry:.2f} B",
        *(rate_text(rates[size], "rows") if rates else "" for size in BATCH_SIZES),
    ]


def peer_table(comparison: Comparison) -> str:
    sizes = [f"Batches of {size}" for size in BATCH_SIZES]
    header = ["Workload", "Store", "Version", "Shuffle", "On disk", "An entry", *sizes]
    notes = "".join(f"{note}\n" for note in comparison.notes)
    return table(header, map(cells_of, comparison.results)) + (notes and f"\n{notes}")
