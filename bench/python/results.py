"""The measured values, kept as data between measuring them and rendering the page.

A file of results has a line of JSON for each record. A record has the name of what was measured,
a workload, and values in seconds and bytes. The file of a row that did not finish is empty.
"""

import json
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

Record = dict[str, Any]
SUFFIX = ".jsonl"


class Recorder:
    """Empties the file at `path`, if one is given. Only finish() fills it."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._lines: list[str] = []
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("")

    def add(self, name: str, workload: str, **values: Any) -> None:
        if self._path:
            self._lines.append(json.dumps({"name": name, "workload": workload, **values}) + "\n")

    def finish(self) -> None:
        if self._path:
            whole = self._path.with_suffix(".tmp")
            whole.write_text("".join(self._lines), encoding="utf-8")
            whole.replace(self._path)


class Results:
    """The records of a folder, which has a file for each row that was run."""

    def __init__(self, folder: Path) -> None:
        self.rows: set[str] = set()
        #: The rows that failed, or skipped their work for want of a matrix or a server.
        self.unmeasured: set[str] = set()
        self._records: list[Record] = []
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
            self.rows.add(path.stem)
            if all(record["name"] == "machine" for record in records):
                self.unmeasured.add(path.stem)
            self._records += records

    def all(self, name: str, **wanted: Any) -> list[Record]:
        """The records of that name with those values, in the order of their measurement."""
        wanted["name"] = name
        return [r for r in self._records if all(r.get(key) == wanted[key] for key in wanted)]

    def some(self, name: str, **wanted: Any) -> list[Record]:
        """As all(), but there must be at least one."""
        if records := self.all(name, **wanted):
            return records
        raise NotMeasured(name)

    def one(self, name: str, **wanted: Any) -> Record:
        return self.some(name, **wanted)[0]


class NotMeasured(Exception):
    pass


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def machine_text(data: Path) -> str:
    import numpy
    import scipy

    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    # The speed of packed data depends on these.
    vectors = " (AVX-512)" if "avx512_vbmi2" in cpu else " (AVX2)" if "avx2" in cpu else ""
    file_system = subprocess.check_output(["df", "--output=fstype", data], text=True).split()[-1]
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"
        f"{vectors} with {memory_bytes() / 1e9:.0f} GB of RAM, Linux {kernel} and {file_system},"
        f" with NumPy {numpy.__version__} and SciPy {scipy.__version__}"
    )
