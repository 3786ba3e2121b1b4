"""The page's table "Where a peer wins": the comparisons of the page that spmap lost in the run."""

from collections.abc import Iterator
from dataclasses import dataclass

from measure import table
from page_tables import (
    DENSE_PIPELINES,
    SPARSE_PIPELINES,
    bucket_case,
    format_name,
    genes_text,
    shown_columns,
    title_of,
)
from peers import BATCH_SIZES, PeerResult
from results import Record, Results
from stores import STORES

#: A ratio above this is shown as 1.00x.
TIE = 0.995
#: For a loss that neither the method nor the formats explain. A guess would read as a finding.
UNKNOWN = "The cause was not measured."
DECODES = "spmap decodes each row."
CODES_ROWS_ALONE = (
    "spmap codes each row alone and in whole bits, so that a row is one read and decodes quickly."
)
UNCOMPRESSED_STORES = ("SciPy, in RAM", "NumPy memmap loop", "Arrow IPC take", "BioNeMo SCDL")


@dataclass(frozen=True)
class Contest:
    task: str
    #: The heading of its results.
    anchor: str
    peer: str
    #: The peer's cost over spmap's, by the name of the case.
    ratios: dict[str, float]
    why: str = UNKNOWN


def ratios_of(records: list[Record], ours: str, theirs: str) -> dict[str, float]:
    return {title_of(record["workload"]): record[theirs] / record[ours] for record in records}


def reading(results: Results) -> Iterator[Contest]:
    for task, ours, why in (
        ("Batches from a plain file", "plain to_scipy", UNKNOWN),
        ("Batches from a packed file", "packed to_scipy", DECODES),
        ("The first epoch", "first", "spmap decodes, and pays for checksums and page faults."),
    ):
        ratios = ratios_of(results.all("batches"), ours, "scipy")
        yield Contest(task, "random-batches", "SciPy in RAM", ratios, why)

    anchor = "opening-and-loading"
    for task, ours, theirs in (
        ("Mapping and checking", "plain", "npz"),
        ("Loading a copy", "plain copy", "npz"),
        ("Loading a packed file", "packed", "compressed npz"),
    ):
        yield Contest(task, anchor, "`load_npz`", ratios_of(results.all("loads"), ours, theirs))

    for peer, theirs, why in (
        ("A NumPy memmap", "memmap", "The peer checks no checksums."),
        ("anndata", "h5ad", "The peer checks no checksums."),
        ("Uncompressed `load_npz`", "npz", UNKNOWN),
        ("Compressed `load_npz`", "compressed npz", UNKNOWN),
    ):
        records = results.all("first batch")
        ratios = {ours: r[theirs] / r[ours] for r in records for ours in ("plain", "packed")}
        yield Contest("The first batch", anchor, peer, ratios, why)


def other_stores(results: Results) -> Iterator[Contest]:
    peers = [PeerResult.from_record(record) for record in results.all("stores")]
    ours = {peer.workload: peer for peer in peers if peer.store == "spmap, packed, to SciPy"}
    for store in (name for name in STORES if STORES[name].package != "spmap"):
        pairs = [(ours[peer.workload], peer) for peer in peers if peer.store == store]
        rates = {
            f"{title_of(own.workload)}, {size} rows": own.rows_per_second[size] / rate
            for own, peer in pairs
            for size in BATCH_SIZES
            if (rate := peer.rows_per_second.get(size))
        }
        why = DECODES if store in UNCOMPRESSED_STORES else UNKNOWN
        yield Contest("Packed batches, among the stores", "random-batches", store, rates, why)
        sizes = {
            title_of(own.workload): peer.stored.bytes_per_entry / own.stored.bytes_per_entry
            for own, peer in pairs
            if peer.stored.bytes_per_entry and own.stored.bytes_per_entry
        }
        if not STORES[store].repeats_a_file:
            yield Contest("Size, among the stores", "size-on-disk", store, sizes, CODES_ROWS_ALONE)


def computing(results: Results) -> Iterator[Contest]:
    anchor = "choosing-and-normalising-columns"
    for ours, why in (("plain", UNKNOWN), ("packed", DECODES)):
        ratios = {
            f"{genes_text(r)}{', normalised' * r['is_normalised']}": r["scipy"] / r[ours]
            for r in shown_columns(results.all("columns"))
        }
        yield Contest(f"Chosen columns of a {ours} file", anchor, "SciPy in RAM", ratios, why)

    anchor = "statistics-and-products"
    why = "spmap must first find and decode the rows, which counts most where they are short."
    for operation in dict.fromkeys(record["operation"] for record in results.all("math")):
        ratios = ratios_of(results.all("math", operation=operation), "spmap", "scipy")
        yield Contest(operation, anchor, "SciPy in RAM", ratios, why)
    for task, cost, why in (
        ("`svds`", "s", "Each product decodes the file anew."),
        ("Peak memory of `svds`", "bytes", UNKNOWN),
    ):
        records = [record for record in results.all("svds") if record["spmap"][cost]]
        ratios = {title_of(r["workload"]): r["scipy"][cost] / r["spmap"][cost] for r in records}
        yield Contest(task, anchor, "SciPy in RAM", ratios, why)

    for kind, ours, peers, why in (
        ("Sparse", "spmap", SPARSE_PIPELINES, UNKNOWN),
        ("Dense", "dense spmap", DENSE_PIPELINES, "The peer copies rows that are already dense."),
    ):
        ratios = {
            f"Batches of {r['batch_size']}": min(r[peer] for peer in peers) / r[ours]
            for r in results.all("tf.data")
        }
        yield Contest(f"{kind} tf.data", "feeding-tensorflow", "The fastest pipeline", ratios, why)


def storing(results: Results) -> Iterator[Contest]:
    why = (
        f"{CODES_ROWS_ALONE} Deflate has an entropy coder, and finds what neighbouring rows share."
    )
    ratios = {f"`{r['workload']}`": r["scipy"] / r["spmap"] for r in results.all("sizes")}
    yield Contest("Size", "size-on-disk", "Compressed npz", ratios, why)
    for kind in ("plain", "packed"):
        ratios = ratios_of(results.all(f"{kind} saves"), "spmap", "scipy")
        yield Contest(f"Writing a {kind} file", "writing", "`save_npz`", ratios)

    anchor = "converting-and-updating"
    for record in results.all("exchange"):
        kind, peer = record["kind"], record["library"]
        for task, costs, why in (
            ("Converting", record["seconds"], "The peer keeps the format, which spmap changes."),
            ("Peak memory of converting", record["peak"], UNKNOWN),
        ):
            ratios = {way: costs[kind] / costs[way] for way in ("import", "export") if costs[way]}
            yield Contest(f"{task} {format_name(kind)}", anchor, peer, ratios, why)
    why = (
        "The peer writes in place, and not atomically. spmap writes new files, and copies a"
        " single one."
    )
    ratios = {
        own: r["h5ad"] / r[own] for r in results.all("update") for own in ("directory", "file")
    }
    yield Contest("Adding a field", anchor, "anndata", ratios, why)


def larger_than_ram(results: Results) -> Iterator[Contest]:
    rates = {r["step"]: r["samples"] / r["seconds"] for r in results.all("large")}
    cases = {
        "blocks, direct": ("blocks direct", "read direct"),
        "blocks, mapped": ("blocks mapped", "read"),
        "full, default `io`": ("full default", "random reads"),
        "full, mapped": ("full mapped", "random reads"),
    }
    ratios = {case: rates[ours] / rates[disk] for case, (ours, disk) in cases.items() if rates}
    why = "The peer only reads. spmap also verifies, decodes and makes batches."
    yield Contest("Shuffles of a large file", "larger-than-ram", "The disk alone", ratios, why)


def from_a_bucket(results: Results) -> Iterator[Contest]:
    why = (
        "The peer only downloads. spmap also opens the data, verifies it and makes batches, on"
        " cores that it shares with the server."
    )
    ratios = {bucket_case(r): r["download"] / r["first"] for r in results.all("bucket")}
    yield Contest("A first epoch from a bucket", "from-a-bucket", "A download alone", ratios, why)
    why = (
        "spmap copies and verifies its cache in each epoch, so that a damaged or evicted cache"
        " cannot give wrong data."
    )
    ratios = {bucket_case(r): r["local"] / r["second"] for r in results.all("bucket")}
    yield Contest("Later epochs from a bucket", "from-a-bucket", "Local files", ratios, why)


def contests(results: Results) -> Iterator[Contest]:
    for some in (reading, other_stores, storing, computing, larger_than_ram, from_a_bucket):
        yield from some(results)


def losses(results: Results) -> str:
    lines = []
    for contest in contests(results):
        lost = [f"{case} ({ratio:.2f}x)" for case, ratio in contest.ratios.items() if ratio < TIE]
        if lost:
            task = f"[{contest.task}](#{contest.anchor})"
            lines.append([task, contest.peer, "; ".join(lost), contest.why])
    return table(["Task", "Better there", "Cases", "Why"], lines)
