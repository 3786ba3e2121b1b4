"""Runs spmap's Python package beside its peers, prints tables, and draws the README's chart."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import batch_rows
import convert_rows
import file_rows
import tf_data_row
from measure import Score, score_table
from peers import compare_peers, peer_table
from workloads import NAMES, Workspace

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
}
PEERS = "peers"


def list_of(*choices: str) -> Callable[[str], tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        if not set(text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return tuple(text.split(","))

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder that spmap_bench --generate filled")
    add("--rows", type=list_of(*ROWS, PEERS), default=(*ROWS, PEERS), help=f"such as E,F,{PEERS}")
    add("--workloads", type=list_of(*NAMES), default=NAMES, help="such as images,cells")
    add("--markdown", type=Path, help="also write the tables there")
    add(
        "--chart",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "docs" / "batches.svg",
        help="where the peers' chart goes (default: docs/batches.svg)",
    )
    add(
        "--peer-python",
        action="append",
        default=[path for path in os.environ.get("SPMAP_PEER_PYTHON", "").split(":") if path],
        help="an interpreter with peers that this one lacks (default: $SPMAP_PEER_PYTHON)",
    )
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        if not (arguments.data / f"{workload}.shape").exists():
            parser.error(f"no {workload}: run spmap_bench --data {arguments.data} --generate")
    return arguments


def run_rows(space: Workspace, rows: tuple[str, ...]) -> list[Score]:
    scores = []
    for run in dict.fromkeys(run for row, run in ROWS.items() if row in rows):
        for score in run(space):
            print(" | ".join(score.cells()), file=sys.stderr)
            scores.append(score)
    return sorted((score for score in scores if score.row in rows), key=lambda score: score.row)


def main() -> None:
    arguments = parse_arguments()
    sections = []

    def publish(section: str) -> None:
        print(f"\n{section}", flush=True)
        sections.append(section)
        if arguments.markdown:
            arguments.markdown.write_text("\n".join(sections), encoding="utf-8")

    with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
        space = Workspace(arguments.data, Path(scratch), arguments.workloads)
        if scores := run_rows(space, arguments.rows):
            publish(score_table(scores))
        if PEERS in arguments.rows and (results := compare_peers(space, arguments.peer_python)):
            from chart import draw_chart  # Only this needs Matplotlib.

            chart = f"![Random batches from each store]({arguments.chart.name})"
            publish(f"#### Random batches from other stores\n\n{chart}\n\n{peer_table(results)}")
            draw_chart(results, arguments.chart)


if __name__ == "__main__":
    main()
