"""Runs spmap's Python package beside its peers, and prints tables. bench/README.md has the rows."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import batch_rows
import convert_rows
import device_row
import fault_row
import file_rows
import large_row
import load_row
import math_rows
import s3_rows
import store_rows
import tf_data_row
import view_rows
from matrices import BadMatrices, choose_workloads, read_folder
from measure import Score, score_table
from peers import compare_peers, peer_table
from results import Recorder, machine_text
from workloads import ENTRIES, LAYOUTS, NAMES, RAW_REAL_NAME, Matrix, Workspace, repeated, write_raw

ROWS: dict[str, Callable[[Workspace], Iterator[Score]]] = {
    "E": file_rows.row_e,
    "F": batch_rows.row_f,
    "G": batch_rows.row_g,
    "H": batch_rows.row_h,
    "I": tf_data_row.row_i,
    "J": file_rows.row_j,
    "K": file_rows.rows_k_and_m,
    "M": file_rows.rows_k_and_m,
    "Q": convert_rows.row_q,
    "R": convert_rows.row_r,
    "T": convert_rows.row_t,
    "U": file_rows.row_u,
    "V": batch_rows.row_v,
    "W": fault_row.row_w,
    "loading": load_row.row_loading,
    "tensorflow": tf_data_row.row_tensorflow,
    "columns": view_rows.row_columns,
    "samplers": view_rows.row_samplers,
    "names": view_rows.row_names,
    "math": math_rows.row_math,
    "svds": math_rows.row_svds,
    "update": store_rows.row_update,
    "exchange": store_rows.row_exchange,
    "s3": s3_rows.row_s3,
    "ranks": s3_rows.row_ranks,
    "large": large_row.row_large,
    "device": device_row.row_device,
}
PEERS = "peers"
VIEW_ROWS = ("columns", "samplers", "names", "math", "svds")
STORE_ROWS = ("update", "exchange")
REMOTE_ROWS = ("s3", "ranks")
ONLY_REAL_ROWS = ("loading", "tensorflow", *VIEW_ROWS, *STORE_ROWS, *REMOTE_ROWS, "large", "device")
REAL_ROWS = (*"UVWJ", *ONLY_REAL_ROWS, PEERS)
GENERATED_ROWS = (*(row for row in ROWS if row not in ("U", *ONLY_REAL_ROWS)), PEERS)
#: These run only if they are named: one fills the disk, and the other is meant for a GPU.
NOT_BY_DEFAULT = ("large", "device")
SCRATCH_PREFIX = "spmap-scratch-"


def split_at_commas(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.split(",")))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="for the workloads and the files under test")
    add("--matrices", type=Path, help="a folder of matrices, in place of the generated workloads")
    add("--rows", type=split_at_commas, help=f"such as E,F,{PEERS}")
    add("--workloads", type=split_at_commas, help="such as images,cells, or names of matrices")
    add("--layouts", type=split_at_commas, default=LAYOUTS, help="for the rows of S3")
    add("--markdown", type=Path, help="also write the tables there")
    add("--results", type=Path, help="keep the measured values in this file, for page.py")
    add("--large-program", type=Path, help="larger_than_ram, for the row large")
    add("--gigabytes", type=float, help="the size of its file (default: 1.2 times the RAM)")
    add("--write-raw", action="store_true", help=f"only write {RAW_REAL_NAME} for the C++ rows")
    add(
        "--peer-python",
        action="append",
        default=[path for path in os.environ.get("SPMAP_PEER_PYTHON", "").split(":") if path],
        help="an interpreter with peers that this one lacks (default: $SPMAP_PEER_PYTHON)",
    )
    arguments = parser.parse_args()
    for python in arguments.peer_python:
        if shutil.which(python) is None:
            parser.error(f"the peers' interpreter {python} does not exist")
    known_rows = REAL_ROWS if arguments.matrices else GENERATED_ROWS
    arguments.rows = arguments.rows or tuple(row for row in known_rows if row not in NOT_BY_DEFAULT)
    if not set(arguments.rows) <= set(known_rows):
        parser.error(f"--rows: choose from {','.join(known_rows)}")
    if not set(arguments.layouts) <= set(LAYOUTS):
        parser.error(f"--layouts: choose from {','.join(LAYOUTS)}")
    if "large" in arguments.rows and not arguments.large_program:
        parser.error("the row large needs --large-program")
    if arguments.matrices:
        return arguments
    if arguments.write_raw:
        parser.error("--write-raw needs --matrices")
    arguments.workloads = arguments.workloads or NAMES
    for workload in arguments.workloads:
        if workload not in NAMES:
            parser.error(f"--workloads: choose from {','.join(NAMES)}")
        if not (arguments.data / f"{workload}.shape").exists():
            parser.error(f"no {workload}: run spmap_bench --data {arguments.data} --generate")
    return arguments


def run_rows(space: Workspace, rows: tuple[str, ...]) -> list[Score]:
    """The scores in the order of `rows`. Within a row, those of one kind stand together."""
    scores = []
    for run in dict.fromkeys(ROWS[row] for row in rows if row != PEERS):
        start = time.perf_counter()
        for score in run(space):
            print(" | ".join(score.cells()), file=sys.stderr)
            scores.append(score)
        print(f"({run.__name__} took {time.perf_counter() - start:.0f} s)", file=sys.stderr)
    kinds = list(dict.fromkeys(score.what for score in scores))
    return sorted(
        (score for score in scores if score.row in rows),
        key=lambda score: (rows.index(score.row), kinds.index(score.what)),
    )


def measure(arguments: argparse.Namespace, space: Workspace) -> None:
    sections = []

    def publish(section: str) -> None:
        print(f"\n{section}", flush=True)
        sections.append(section)
        if arguments.markdown:
            arguments.markdown.write_text("\n".join(sections), encoding="utf-8")

    if scores := run_rows(space, arguments.rows):
        publish(score_table(scores))
    if PEERS in arguments.rows and (stores := compare_peers(space, arguments.peer_python)).results:
        publish(f"#### Random batches from other stores\n\n{peer_table(stores)}")


def main() -> None:
    arguments = parse_arguments()
    results = Recorder(arguments.results)
    real: dict[str, Matrix] = {}
    workloads = arguments.workloads
    if arguments.matrices:
        try:
            real = read_folder(arguments.matrices)
            workloads = tuple(choose_workloads(real, arguments.workloads))
        except BadMatrices as error:
            sys.exit(f"bench: {error}")
    arguments.data.mkdir(parents=True, exist_ok=True)
    if arguments.write_raw:
        if not workloads or max(real[workloads[0]].shape) >= 2**31:
            sys.exit(f"bench: {arguments.matrices}: no workload fits the C++ rows")
        print(f"{RAW_REAL_NAME} is {workloads[0]}", file=sys.stderr)
        write_raw(arguments.data, RAW_REAL_NAME, repeated(real[workloads[0]]))
        return
    # A run that was killed leaves its folder, and that of the row large is larger than the RAM.
    for left in arguments.data.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=arguments.data) as scratch:
        space = Workspace(
            *(arguments.data, Path(scratch), workloads, real, arguments.layouts),
            are_workloads_named=bool(arguments.workloads),
            results=results,
            large_program=arguments.large_program,
            large_bytes=arguments.gigabytes and 1e9 * arguments.gigabytes,
        )
        results.add("machine", "", text=machine_text(arguments.data), entries=ENTRIES)
        measure(arguments, space)
    results.finish()


if __name__ == "__main__":
    main()
