"""The page's table "Where a peer wins": every comparison of the page that spmap lost in the run."""

from collections.abc import Iterator
from dataclasses import dataclass

from measure import table
from page_tables import DENSE_PIPELINES, SPARSE_PIPELINES, format_name, title_of
from peers import BATCH_SIZES, PeerResult
from results import Record, Results
from stores import STORES

#: A ratio above this is shown as 1.00x.
TIE = 0.995


@dataclass(frozen=True)
class Contest:
    task: str
    #: The heading of its results.
    anchor: str
    peer: str
    #: The peer's cost over spmap's, by the name of the case.
    ratios: dict[str, float]
    why: str = ""


def ratios_of(records: list[Record], ours: str, theirs: str, case: str = "") -> dict[str, float]:
    """A case is named by its workload, or by the value that `case` names."""
    return {
        str(record[case]) if case else title_of(record["workload"]): record[theirs] / record[ours]
        for record in records
    }


def reading(results: Results) -> Iterator[Contest]:
    for task, ours, why in (
        ("Batches from a plain file", "plain to_scipy", "Both sides only copy memory."),
        ("Batches from a packed file", "packed to_scipy", "spmap decodes each row."),
        ("The first epoch", "first", "spmap pays for checksums and page faults."),
    ):
        ratios = ratios_of(results.all("batches"), ours, "scipy")
        yield Contest(task, "random-batches", "SciPy in RAM", ratios, why)

    for task, ours, theirs, why in (
        ("Mapping and checking", "plain", "npz", ""),
        ("Loading a copy", "plain copy", "npz", "spmap also checks that the indices are valid."),
        ("Loading a packed file", "packed", "compressed npz", ""),
    ):
        ratios = ratios_of(results.all("loads"), ours, theirs)
        yield Contest(task, "opening-and-loading", "`load_npz`", ratios, why)

    for peer, theirs in (("A NumPy memmap", "memmap"), ("anndata", "h5ad")):
        records = results.all("first batch")
        ratios = {ours: r[theirs] / r[ours] for r in records for ours in ("plain", "packed")}
        yield Contest("The first batch", "opening-and-loading", peer, ratios, "It checks nothing.")


def other_stores(results: Results) -> Iterator[Contest]:
    peers = [PeerResult.from_record(record) for record in results.all("stores")]
    ours = {peer.workload: peer for peer in peers if peer.store == "spmap, packed, to SciPy"}
    for store in (name for name in STORES if STORES[name].package not in ("spmap", "scipy")):
        pairs = [(ours[peer.workload], peer) for peer in peers if peer.store == store]
        rates = {
            f"{title_of(own.workload)}, {size} rows": own.rows_per_second[size] / rate
            for own, peer in pairs
            for size in BATCH_SIZES
            if (rate := peer.rows_per_second.get(size))
        }
        yield Contest("Batches from a packed file", "random-batches", store, rates)
        sizes = {
            title_of(own.workload): peer.stored.size_bytes / own.stored.size_bytes
            for own, peer in pairs
        }
        yield Contest("Size", "size-on-disk", store, sizes)


def computing(results: Results) -> Iterator[Contest]:
    ratios = {
        f"{r['choice']}, {ours}{', normalised' * r['is_normalised']}": r["scipy"] / r[ours]
        for r in results.all("columns")
        for ours in ("plain", "packed")
    }
    yield Contest("Chosen columns", "choosing-and-normalising-columns", "SciPy in RAM", ratios)

    anchor = "statistics-and-products"
    why = "spmap must first find and decode the rows, which counts most where they are short."
    for operation in dict.fromkeys(record["operation"] for record in results.all("math")):
        ratios = ratios_of(results.all("math", operation=operation), "spmap", "scipy")
        yield Contest(operation, anchor, "SciPy in RAM", ratios, why)
    ratios = {
        title_of(r["workload"]): r["scipy"]["s"] / r["spmap"]["s"] for r in results.all("svds")
    }
    yield Contest("`svds`", anchor, "SciPy in RAM", ratios, "Each product decodes the file anew.")

    for kind, ours, peers, why in (
        ("Sparse", "spmap", SPARSE_PIPELINES, ""),
        ("Dense", "dense spmap", DENSE_PIPELINES, "It only copies rows that are already dense."),
    ):
        ratios = {
            f"Batches of {r['batch_size']}": min(r[peer] for peer in peers) / r[ours]
            for r in results.all("tf.data")
        }
        yield Contest(f"{kind} tf.data", "feeding-tensorflow", "The fastest pipeline", ratios, why)


def storing(results: Results) -> Iterator[Contest]:
    why = (
        "spmap codes each row alone and in whole bits, so that a row is one read and decodes"
        " quickly. Deflate has an entropy coder, and finds what neighbouring rows share."
    )
    ratios = {f"`{r['workload']}`": r["scipy"] / r["spmap"] for r in results.all("sizes")}
    yield Contest("Size", "size-on-disk", "Compressed npz", ratios, why)
    for kind in ("plain", "packed"):
        ratios = ratios_of(results.all(f"{kind} saves"), "spmap", "scipy")
        yield Contest(f"Writing a {kind} file", "writing", "`save_npz`", ratios)

    anchor = "converting-and-updating"
    for record in results.all("exchange"):
        kind, seconds = record["kind"], record["seconds"]
        ratios = {task: seconds[kind] / seconds[task] for task in ("import", "export")}
        why = "It keeps the format, and holds the whole study in memory."
        yield Contest(f"Converting {format_name(kind)}", anchor, record["library"], ratios, why)
    why = "It writes in place, and not atomically. spmap writes new files, and copies a single one."
    ratios = ratios_of(results.all("update"), "update", "h5ad", "kind")
    yield Contest("Adding a field", anchor, "anndata", ratios, why)


def from_a_bucket(results: Results) -> Iterator[Contest]:
    why = "It neither verifies nor decodes, and on loopback that work cannot hide behind a network."
    ratios = ratios_of(results.all("bucket"), "first", "download", "layout")
    yield Contest("A first epoch from a bucket", "from-a-bucket", "A download alone", ratios, why)
    why = (
        "spmap copies and verifies its cache in each epoch, so that a damaged or evicted cache"
        " cannot give wrong data."
    )
    ratios = ratios_of(results.all("bucket"), "second", "local", "layout")
    yield Contest("Later epochs from a bucket", "from-a-bucket", "Local files", ratios, why)


def losses(results: Results) -> str:
    lines = []
    for contests in (reading, other_stores, storing, computing, from_a_bucket):
        for contest in contests(results):
            lost = [
                f"{case} ({ratio:.2f}x)" for case, ratio in contest.ratios.items() if ratio < TIE
            ]
            if lost:
                task = f"[{contest.task}](#{contest.anchor})"
                lines.append([task, contest.peer, "; ".join(lost), contest.why])
    return table(["Task", "Better there", "Cases", "Why"], lines)
