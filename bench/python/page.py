"""Renders a folder of results into the marked sections of docs/benchmarks.md and README.md."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import page_tables as tables
from chart import draw_chart
from headline import headline
from losses import losses
from results import NotMeasured, Results

ROOT = Path(__file__).resolve().parents[2]
PAGE, CHART, README = "docs/benchmarks.md", "docs/batches.svg", "README.md"
NOT_MEASURED = "The last run did not measure this.\n"
#: The pages link to the chart, so this takes its place.
NO_CHART = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="400" height="30">'
    f'<text y="20" fill="gray">{NOT_MEASURED}</text></svg>\n'
)


@dataclass(frozen=True)
class Section:
    name: str
    #: The section stays as it is until all of these rows have been run.
    rows: tuple[str, ...]
    render: Callable[[Results], str]
    file: str = PAGE


SECTIONS = (
    Section("machine", (), tables.machine),
    Section("workloads", ("loading",), tables.workloads),
    Section("batches", ("V",), tables.batches),
    Section("samplers", ("samplers",), tables.samplers),
    Section("store rates", ("peers",), tables.store_rates),
    Section("sizes", ("U",), tables.sizes),
    Section("store sizes", ("peers",), tables.store_sizes),
    Section("loads", ("loading",), tables.loads),
    Section("first batch", ("loading",), tables.first_batch),
    Section("writing", ("J", "U"), tables.writing),
    Section("columns", ("columns",), tables.columns),
    Section("products", ("math",), tables.products),
    Section("svds", ("svds",), tables.svds),
    Section("tensorflow", ("tensorflow",), tables.tensorflow),
    Section("converting", ("exchange",), tables.converting),
    Section("updating", ("update",), tables.updating),
    Section("larger than RAM", ("large",), tables.larger_than_ram),
    Section("bucket", ("s3",), tables.bucket),
    Section("ranks", ("ranks",), tables.ranks),
    Section(
        "losses",
        (
            *"UVJ",
            "loading",
            "peers",
            "columns",
            "math",
            "svds",
            "tensorflow",
            "exchange",
            "update",
            "large",
            "s3",
        ),
        losses,
    ),
    Section(
        "headline",
        ("V", "columns", "U", "loading", "tensorflow", "large", "math"),
        headline,
        README,
    ),
)


def rewrite(path: Path, name: str, text: str) -> None:
    begin, end = f"<!-- bench/run: {name} -->\n", f"<!-- bench/run: end of {name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(begin)
    if end not in rest:
        raise LookupError(f"{path} lacks the markers of '{name}'")
    path.write_text(f"{before}{begin}\n{text}\n{rest[rest.index(end) :]}", encoding="utf-8")


def publish(results: Results, root: Path) -> list[str]:
    """Returns what went wrong. A row that failed never leaves the figures of an earlier run."""
    if len(sizes := {record["entries"] for record in results.all("machine")}) > 1:
        return [f"nothing is rendered, since the rows were run with --entries {sorted(sizes)}"]
    faults = []
    for section in SECTIONS:
        if missing := sorted(set(section.rows) - results.rows):
            print(f"'{section.name}' stays, for want of {','.join(missing)}", file=sys.stderr)
            continue
        unmeasured = sorted(results.unmeasured.intersection(section.rows))
        try:
            text = section.render(results)
            if unmeasured:
                rows = ", ".join(f"`{row}`" for row in unmeasured)
                text += f"\nThis is incomplete, since the last run did not measure {rows}.\n"
        except NotMeasured:
            text = NOT_MEASURED
        if unmeasured or text == NOT_MEASURED:
            lacking = ",".join(unmeasured or section.rows) or "any row"
            faults.append(f"'{section.name}' lacks results of {lacking}")
        try:
            rewrite(root / section.file, section.name, text)
        except LookupError as error:
            faults.append(str(error))
    if results.all("stores"):
        draw_chart(tables.peer_results(results), root / CHART)
    elif "peers" in results.rows:
        (root / CHART).write_text(NO_CHART, encoding="utf-8")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    folder = parser.parse_args().results
    results = Results(folder)
    if not results.rows:
        parser.error(f"{folder} has no results")
    faults = publish(results, ROOT)
    for fault in faults:
        print(f"bench: {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
