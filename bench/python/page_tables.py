"""The tables of docs/benchmarks.md, each made from the results. page.py puts them in place."""

import statistics
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from matrices import CELL_COUNTS, DIGITS, NORMALISED_CELLS, WEIGHTED_WORDS
from measure import rate_text, size_text, table, time_text
from peers import BATCH_SIZES, PeerResult
from results import Record, Results
from stores import STORES

TITLES = {
    CELL_COUNTS: "Cells",
    NORMALISED_CELLS: "Normalised cells",
    WEIGHTED_WORDS: "Text",
    DIGITS: "Digits",
}
#: The peers of tf.data, by their names in the results.
SPARSE_PIPELINES = {
    "in-memory gather": "In RAM, gathering ragged rows",
    "in-memory slices": "In RAM, `from_tensor_slices`",
    "TFRecord": "TFRecord",
}
DENSE_PIPELINES = {
    "dense in-memory gather": "In RAM, `tf.gather`",
    "dense in-memory slices": "In RAM, `from_tensor_slices`",
}


def title_of(workload: str) -> str:
    return next((TITLES[kind] for kind in TITLES if fnmatchcase(workload, kind)), workload)


def format_name(kind: str) -> str:
    return kind.replace("parquet", "Parquet")


def number_text(number: float) -> str:
    """Two significant digits, or all before the point."""
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def ratio_text(ratio: float) -> str:
    return f"{number_text(ratio)}x"


def count_text(count: float) -> str:
    return rate_text(count, "").removesuffix("/s").strip()


def with_ratio(text: str, ratio: float) -> str:
    return f"{text} ({ratio_text(ratio)})"


def rate_cell(record: Record, ours: str, theirs: str, count: float = 1) -> str:
    """The rate of one side, with its speed over the other's unless they are the same side."""
    text = count_text(count / record[ours])
    return text if ours == theirs else with_ratio(text, record[theirs] / record[ours])


def time_cell(record: Record, ours: str, theirs: str) -> str:
    text = time_text(record[ours])
    return text if ours == theirs else with_ratio(text, record[theirs] / record[ours])


def by_workload(corner: str, records: list[Record], lines: Mapping[str, Iterable[str]]) -> str:
    """A table with a column for each record's workload."""
    header = [corner, *(title_of(record["workload"]) for record in records)]
    return table(header, ([label, *cells] for label, cells in lines.items()))


def machine(results: Results) -> str:
    texts = dict.fromkeys(record["text"] for record in results.some("machine"))
    return f"Measured on {'; and in part on '.join(texts)}.\n"


def workloads(results: Results) -> str:
    def line(record: Record) -> list[str]:
        (rows, columns), entries, name = record["shape"], record["entries"], record["workload"]
        shape = f"{rows:,} x {columns:,}"
        return [title_of(name), f"`{name}`", shape, count_text(entries), f"{entries / rows:,.0f}"]

    header = ["Workload", "Matrix", "Shape, repeated", "Entries", "In a row"]
    return table(header, map(line, results.some("loads")))


def batches(results: Results) -> str:
    records = results.some("batches")
    sides = {
        "SciPy in RAM, `X[rows]`": "scipy",
        "spmap, plain": "plain to_scipy",
        "spmap, packed": "packed to_scipy",
        "spmap, packed, first epoch": "first",
    }
    lines = {name: [rate_cell(r, side, "scipy") for r in records] for name, side in sides.items()}
    return by_workload("Rows a second", records, lines)


def samplers(results: Results) -> str:
    names = "weights", "balance", "within"
    ratios = [r["shuffle"] / r[name] for r in results.some("samplers") for name in names]
    return (
        f"An epoch with `weights`, `balance` or `within` runs at {min(ratios):.0%} to"
        f" {max(ratios):.0%} of the speed of the full shuffle.\n"
    )


def peer_results(results: Results) -> list[PeerResult]:
    return [PeerResult.from_record(record) for record in results.some("stores")]


def by_store(results: Results) -> tuple[list[str], dict[str, dict[str, PeerResult]]]:
    """The workloads, and each store's results by workload."""
    peers, stores = peer_results(results), {}
    for store in STORES:
        if own := {result.workload: result for result in peers if result.store == store}:
            stores[store] = own
    return list(dict.fromkeys(result.workload for result in peers)), stores


def store_rates(results: Results) -> str:
    names, stores = by_store(results)
    cases = [(name, size) for name in names for size in BATCH_SIZES]
    lines = [
        [store, next(iter(own.values())).version]
        + [count_text(own[n].rows_per_second[size]) if n in own else "" for n, size in cases]
        for store, own in stores.items()
        if STORES[store].reads_rows
    ]
    header = ["Rows a second", "Version", *(f"{title_of(n)}, {size} rows" for n, size in cases)]
    notes = "".join(f"{note}\n" for r in results.all("notes on stores") for note in r["notes"])
    return table(header, lines) + (notes and f"\n{notes}")


def size_ratios(results: Results) -> list[float]:
    return [record["spmap"] / record["scipy"] for record in results.some("sizes")]


def sizes(results: Results) -> str:
    lines = [
        [f"`{r['workload']}`", count_text(r["entries"])]
        + [f"{r[side] / r['entries']:.2f}" for side in ("spmap", "scipy")]
        + [f"{r['spmap'] / r['scipy']:.0%}"]
        for r in results.some("sizes")
    ]
    lines.append(["Mean", "", "", "", f"{statistics.mean(size_ratios(results)):.0%}"])
    header = ["Bytes an entry", "Entries", "spmap, packed", "Compressed npz", "spmap's share"]
    return table(header, lines)


def store_sizes(results: Results) -> str:
    def cell(result: PeerResult | None) -> str:
        size = result and result.stored.bytes_per_entry
        return f"{size:.2f}" if size else ""

    names, stores = by_store(results)
    lines = (
        [store, *(cell(own.get(name)) for name in names)]
        for store, own in stores.items()
        if not STORES[store].repeats_a_file
    )
    return table(["Bytes an entry", *map(title_of, names)], lines)


def loads(results: Results) -> str:
    records = results.some("loads")
    sides = {
        "Uncompressed `load_npz`": ("npz", "npz"),
        "Plain `load(verify=True)`, mapped": ("plain", "npz"),
        'The same with `io="pread"`, a copy in memory': ("plain copy", "npz"),
        "Compressed `load_npz`": ("compressed npz", "compressed npz"),
        "Packed `load`, decoded into memory": ("packed", "compressed npz"),
    }
    lines = {name: [time_cell(r, *pair) for r in records] for name, pair in sides.items()}
    return by_workload("The whole matrix, checked", records, lines)


def first_batch(results: Results) -> str:
    record = results.one("first batch")
    sides = {
        "plain": ("spmap, plain", "The batch's rows", "Yes"),
        "packed": ("spmap, packed", "The batch's rows", "Yes"),
        "memmap": ("NumPy memmap of the three CSR arrays", "The batch's rows", "No"),
        "h5ad": ("anndata's `sparse_dataset` on an h5ad file", "The batch's rows", "No"),
        "npz": ("Uncompressed `load_npz`", "Everything", "Yes"),
        "compressed npz": ("Compressed `load_npz`", "Everything", "Yes"),
    }
    header = [f"{title_of(record['workload'])}: the first batch", "Reads", "Checksums", "Time"]
    return table(header, ([*cells, time_text(record[side])] for side, cells in sides.items()))


def writing(results: Results) -> str:
    plain = results.some("plain saves")
    packed = [results.one("packed saves", workload=record["workload"]) for record in plain]
    sides = {
        "Uncompressed `save_npz`": (plain, "scipy"),
        "Plain `save`": (plain, "spmap"),
        "Compressed `save_npz`": (packed, "scipy"),
        "Packed `save`": (packed, "spmap"),
    }
    lines = {
        name: [rate_cell(r, side, "scipy", r["entries"]) for r in records]
        for name, (records, side) in sides.items()
    }
    return by_workload("Entries a second", plain, lines)


def shown_columns(records: list[Record]) -> list[Record]:
    """The row also measures the same genes in ascending order, which the pages leave out."""
    return [record for record in records if "by rank" in record["choice"]]


def genes_text(record: Record) -> str:
    return f"{record['count']:,} {record['choice'].split(',')[0]}"


def columns(results: Results) -> str:
    def line(record: Record) -> list[str]:
        case = [
            genes_text(record),
            f"{record['share']:.0%}",
            "Yes" if record["is_normalised"] else "No",
        ]
        return case + [rate_cell(record, side, "scipy") for side in ("scipy", "plain", "packed")]

    records = shown_columns(results.some("columns"))
    header = ["Rows a second, of these genes", "Their entries", "Normalised", "SciPy in RAM"]
    return table([*header, "spmap, plain", "spmap, packed"], map(line, records))


def products(results: Results) -> str:
    records = results.some("math")
    names = list(dict.fromkeys(record["workload"] for record in records))
    cells = {(r["operation"], r["workload"]): time_cell(r, "spmap", "scipy") for r in records}
    lines = (
        [operation, *(cells.get((operation, name), "") for name in names)]
        for operation in dict.fromkeys(record["operation"] for record in records)
    )
    return table(["spmap's time, and its speed over SciPy's", *map(title_of, names)], lines)


def svds(results: Results) -> str:
    record = results.one("svds")
    own, peer = record["spmap"], record["scipy"]
    return (
        f"SciPy's `svds` takes {time_text(own['s'])} and {size_text(own['bytes'])} of memory"
        f" through `to_operator()`, and {time_text(peer['s'])} and {size_text(peer['bytes'])} on"
        " the matrix in RAM.\n"
    )


def tensorflow(results: Results) -> str:
    records = results.some("tf.data")

    def lines(kind: str, ours: str, peers: Mapping[str, str]) -> Iterable[list[str]]:
        fastest = [min(peers, key=record.__getitem__) for record in records]
        pairs = zip(records, fastest, strict=True)
        yield [kind, "spmap", *(rate_cell(r, ours, peer, r["samples"]) for r, peer in pairs)]
        for peer, label in peers.items():
            yield [kind, label, *(rate_cell(r, peer, peer, r["samples"]) for r in records)]

    header = ["Rows a second", "From", *(f"Batches of {r['batch_size']}" for r in records)]
    sparse = lines("`SparseTensor`", "spmap", SPARSE_PIPELINES)
    dense = lines("Dense", "dense spmap", DENSE_PIPELINES)
    facts = f"An epoch has {records[0]['samples']:,} images. TensorFlow is {records[0]['version']}."
    return f"{table(header, [*sparse, *dense])}\n{facts}\n"


def converting(results: Results) -> str:
    records, lines = results.some("exchange"), []
    for record in records:
        kind = record["kind"]
        name = format_name(kind)
        for task, label in (
            (kind, f"{name} to {name}, by {record['library']}"),
            ("import", f"{name} to spmap"),
            ("export", f"spmap to {name}"),
        ):
            cells = time_cell(record["seconds"], task, kind), size_text(record["peak"][task])
            lines.append([label, *cells])
    corner = f"Two matrices of {count_text(records[0]['entries'])} entries"
    return table([corner, "Time", "Peak memory"], lines)


def updating(results: Results) -> str:
    seconds = results.one("update")
    lines = [
        ["`update` of a directory", time_text(seconds["directory"])],
        ["`update` of a single file, which copies it", time_text(seconds["file"])],
        ["Writing the directory anew", time_text(seconds["directory anew"])],
        ["anndata's `write_elem` into an h5ad file, in place", time_text(seconds["h5ad"])],
    ]
    costs = "; ".join(
        f"{size_text(r['written'])} for {r['field']} of {size_text(r['own'])}"
        for r in results.some("update bytes")
    )
    return (
        f"{table(['Adding an embedding', 'Time'], lines)}\nA directory's update writes {costs}.\n"
    )


def large_file_text(results: Results) -> str:
    record = results.one("large", step="write")
    return f"{size_text(record['bytes'])} with {size_text(record['memory'])} of RAM"


def larger_than_ram(results: Results) -> str:
    labels = {
        "write": "Writing and syncing it",
        "read direct": "The disk alone: reading it through, direct",
        "read": "The disk alone: reading it through the page cache",
        "blocks direct": "An epoch in the blocks shuffle, direct",
        "blocks mapped": "An epoch in the blocks shuffle, mapped",
        "random reads": "The disk alone: random reads of 4 KiB, each counted as a sample",
        "full default": "The start of the full shuffle, with the default `io`",
        "full mapped": "The start of the full shuffle, mapped",
    }

    def line(record: Record) -> list[str]:
        step, seconds = record["step"], record["seconds"]
        is_whole = not step.startswith(("random", "full"))
        whole = [time_text(seconds), f"{size_text(record['bytes'] / seconds)}/s"]
        peak = "" if labels[step].startswith("The disk") else size_text(record["peak"])
        rate = count_text(record["samples"] / seconds)
        return [labels[step], rate, *(whole if is_whole else ["", ""]), peak]

    corner = f"A file of {large_file_text(results)}"
    records = [record for step in labels for record in results.all("large", step=step)]
    header = [corner, "Samples a second", "Time", "Rate", "Peak resident memory"]
    return table(header, map(line, records))


def bucket_case(record: Record) -> str:
    return f"{title_of(record['workload'])}, {record['layout']}"


def bucket(results: Results) -> str:
    def line(record: Record) -> list[str]:
        pairs = ("download",) * 2, ("first", "download"), ("local",) * 2, ("second", "local")
        times = (time_cell(record, *pair) for pair in pairs)
        return [bucket_case(record), size_text(record["bytes"]), *times]

    header = ["Stored as", "Size", "Download alone", "First epoch", "Local epoch", "Second epoch"]
    records = results.some("bucket")
    most = max(record["refetched"] for record in records)
    fetched = f"A second epoch fetches {'at most ' if most else ''}{most:,} bytes of data."
    return f"{table(header, map(line, records))}\n{fetched}\n"


def ranks(results: Results) -> str:
    most = max(record["most"] / record["share"] for record in results.some("ranks"))
    return f"With 8 ranks, none fetches more than {most:.2f} times its eighth of the bytes.\n"
