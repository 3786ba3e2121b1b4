"""The rows `s3` and `ranks`: epochs in the blocks shuffle, from a bucket that is 20 ms away."""

import asyncio
import filecmp
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distant_bucket import (
    BUCKET,
    DistantBucket,
    MissingServer,
    Traffic,
    distant_bucket,
    find_servers,
)
from matrices import DIGITS
from measure import Score, medians, rate_text, require, seconds_of, size_text
from workloads import Workspace, same_csr

import spmap

BATCH_SIZE = 512
RANKS = 8
SHARD_SIZE = "16MB"
HEADER_BYTES = 64


@dataclass(frozen=True)
class Case:
    """A file or a dataset directory, which is both on the disk and in the bucket."""

    workload: str
    layout: str
    path: Path
    entries: int
    bucket: DistantBucket
    scratch: Path

    @property
    def name(self) -> str:
        return f"{self.workload}, {self.layout}"

    @property
    def objects(self) -> dict[str, Path]:
        files = sorted(self.path.iterdir()) if self.path.is_dir() else [self.path]
        stored = (file for file in files if file.name != "LOCK")
        return {str(file.relative_to(self.path.parent)): file for file in stored}

    @property
    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.objects.values())

    def empty_folder(self, name: str) -> Path:
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        return folder

    def open(self, cache: Path) -> spmap.Dataset:
        return spmap.open(f"s3://{BUCKET}/{self.path.name}", cache_dir=cache)


def write_shards(space: Workspace, workload: str, encoding: Any, path: Path) -> None:
    with spmap.Writer(path, encoding=encoding, shard_size=SHARD_SIZE) as writer:
        writer.extend({"x": space.matrix(workload)})


def cases(space: Workspace) -> Iterator[Case]:
    try:
        find_servers()
    except MissingServer as missing:
        print(f"Skipping a row of S3, which {missing}", file=sys.stderr)
        return
    # Digits have short rows, and have been spmap's worst case.
    usual = dict.fromkeys([space.first_cells(), *space.selected(DIGITS)])
    with distant_bucket(space.scratch) as bucket:
        for workload in space.workloads if space.are_workloads_named else usual:
            for layout in space.layouts:
                encoding, kind = layout.split("-")
                if kind == "file":
                    path = space.spmap_file(workload, encoding)
                else:
                    write = partial(write_shards, space, workload, encoding)
                    path = space.file(f"{workload}.{layout}", write)
                entries = space.matrix(workload).nnz
                case = Case(workload, f"{encoding} {kind}", path, entries, bucket, space.scratch)
                with bucket.holding(case.objects):
                    yield case


def blocks(data: spmap.Dataset, **options: Any) -> spmap.Loader:
    return data.batches(BATCH_SIZE, shuffle="blocks", **options)


def entries_of_epoch(loader: spmap.Loader) -> int:
    return sum(len(batch["x"].values) for batch in loader)


def epoch_seconds(case: Case, loader: spmap.Loader) -> float:
    return seconds_of(lambda: require(entries_of_epoch(loader) == case.entries, "it is all read"))


def parts_of(case: Case, folder: Path, part_bytes: int) -> list[tuple[str, int, int, Path]]:
    """Makes an empty file for each object. The sizes are known, so nothing has to be listed."""
    parts = []
    for key, file in case.objects.items():
        (folder / file.name).touch()
        size = file.stat().st_size
        for start in range(0, size, part_bytes):
            parts.append((key, start, min(start + part_bytes, size), folder / file.name))
    return parts


def write_at(path: Path, start: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def download_on_threads(case: Case, folder: Path) -> None:
    """As the AWS command does: parts of 8 MiB, here on 16 threads."""

    def download(key: str, start: int, end: int, path: Path) -> None:
        wanted = f"bytes={start}-{end - 1}"
        body = case.bucket.client.get_object(Bucket=BUCKET, Key=key, Range=wanted)["Body"]
        with path.open("r+b") as file:
            file.seek(start)
            shutil.copyfileobj(body, file, 1 << 20)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda part: download(*part), parts_of(case, folder, 8 << 20)))


def download_with_s3fs(case: Case, folder: Path) -> None:
    """Parts of 4 MiB, 32 at a time."""
    import fsspec.asyn

    s3 = fsspec.filesystem("s3", config_kwargs={"max_pool_connections": 32})
    parts = iter(parts_of(case, folder, 4 << 20))

    async def download_some() -> None:
        for key, start, end, path in parts:
            write_at(path, start, await s3._cat_file(f"{BUCKET}/{key}", start=start, end=end))

    async def download_all() -> None:
        await asyncio.gather(*(download_some() for _ in range(32)))

    fsspec.asyn.sync(s3.loop, download_all)


DOWNLOADS: dict[str, Callable[[Case, Path], None]] = {
    "botocore": download_on_threads,
    "s3fs": download_with_s3fs,
}


def download_seconds(case: Case, download: Callable[[Case, Path], None]) -> float:
    return seconds_of(partial(download, case, case.empty_folder("download")))


def check_agreement(case: Case) -> None:
    """This also makes every contender's connections."""
    for download in DOWNLOADS.values():
        download(case, folder := case.empty_folder("download"))
        files = case.objects.values()
        same = all(filecmp.cmp(file, folder / file.name, shallow=False) for file in files)
        require(same, "the download gives the objects")
    remote, local = blocks(case.open(case.empty_folder("cache"))), blocks(spmap.open(case.path))
    for epoch in ("first", "second"):
        pairs = zip(remote, local, strict=True)
        same = all(same_csr(ours["x"], theirs["x"].to_scipy()) for ours, theirs in pairs)
        require(same, f"the {epoch} epoch from the bucket has the batches of the local files")


class TwoEpochs:
    """A contender for the first epoch, which goes on to measure the second."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.second_seconds: list[float] = []
        self.first_traffic: list[Traffic] = []
        self.second_traffic: list[Traffic] = []

    def __call__(self) -> float:
        case, cache = self.case, self.case.empty_folder("cache")
        case.bucket.take_traffic()
        start = time.perf_counter()
        loader = blocks(case.open(cache))
        epoch_seconds(case, loader)
        first_seconds = time.perf_counter() - start
        self.first_traffic.append(case.bucket.take_traffic())
        self.second_seconds.append(epoch_seconds(case, loader))
        self.second_traffic.append(case.bucket.take_all_traffic())
        return first_seconds


def row_s3(space: Workspace) -> Iterator[Score]:
    refetched: dict[str, int] = {}
    for case in cases(space):
        check_agreement(case)
        local, ours = blocks(spmap.open(case.path)), TwoEpochs(case)
        epoch_seconds(case, local)
        downloads = {name: partial(download_seconds, case, how) for name, how in DOWNLOADS.items()}
        os.sync()  # Writing the case back must not compete with the rounds.
        seconds = medians(
            {"first": ours, **downloads, "local": partial(epoch_seconds, case, local)}
        )
        seconds["second"] = statistics.median(ours.second_seconds)
        traffic = sorted(ours.first_traffic, key=sum)[len(ours.first_traffic) // 2]
        times = ", ".join(f"{name} {each:.3f} s" for name, each in seconds.items())
        print(f"{case.name}, {size_text(case.size_bytes)}: {times}", file=sys.stderr)

        fastest = min(DOWNLOADS, key=seconds.__getitem__)
        measured = {"bytes": case.size_bytes, "download": seconds[fastest], **seconds}
        # A reader may look at a header again, to see whether the object was replaced.
        measured["refetched"] = refetched[case.name] = max(
            sum(size for size in each if size > HEADER_BYTES) for each in ours.second_traffic
        )
        space.results.add("bucket", case.workload, layout=case.layout, **measured)
        rates = {name: rate_text(case.size_bytes / each, "B") for name, each in seconds.items()}
        yield Score(
            "s3",
            "`open` and a first epoch, against a parallel download",
            case.name,
            f"{rates['first']}; {size_text(sum(traffic))} in {len(traffic):,} requests",
            f"{rates[fastest]} ({fastest})",
            seconds[fastest] / seconds["first"],
            0.7,
            0.95,
        )
        what = "The second epoch, against local files"
        figure = seconds["local"] / seconds["second"]
        yield Score("s3", what, case.name, rates["second"], rates["local"], figure, 0.8, 1)
    if refetched:
        worst = max(refetched, key=refetched.__getitem__)
        what = f"Data fetched in a second epoch, worst of {len(refetched)}"
        where = worst if refetched[worst] else "all"
        yield Score("s3", what, where, "", "", refetched[worst], 0, 0, " B", lower_is_better=True)


def row_ranks(space: Workspace) -> Iterator[Score]:
    """Each rank has an empty cache of its own, as on a machine of its own."""
    for case in cases(space):
        fetched, entries = [], 0
        for rank in range(RANKS):
            case.bucket.take_traffic()
            data = case.open(case.empty_folder("cache"))
            entries += entries_of_epoch(blocks(data, rank=rank, world_size=RANKS))
            fetched.append(case.bucket.take_all_traffic())
        require(entries >= case.entries, "the ranks together read every entry")
        most, share = max(fetched, key=sum), case.size_bytes // RANKS
        space.results.add("ranks", case.workload, layout=case.layout, most=sum(most), share=share)
        yield Score(
            "ranks",
            f"The most that one of {RANKS} ranks fetches, against its share",
            case.name,
            f"{size_text(sum(most))} in {len(most):,} requests",
            size_text(share),
            sum(most) / share,
            1.2,
            1.02,
            lower_is_better=True,
        )
