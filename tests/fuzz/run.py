"""Builds the fuzzers with clang, ASan and UBSan in build-fuzz/, and runs them.

Needs clang with libFuzzer, NumPy and SciPy. Each target's corpus, log and findings stay in
build-fuzz/runs/TARGET. Once a finding is mended, copy it to kept/TARGET under a name that says what
it is, starting with "valid-" if it must be accepted: the ordinary tests replay those.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from seeds import seeds_of

ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "tests" / "fuzz" / "kept"
BUILD = ROOT / "build-fuzz"
FUZZER = "tests/fuzz/fuzzer"
# Older sanitizers fail at random on kernels that randomise addresses widely.
FIXED_ADDRESSES = ["setarch", "-R"]


def build() -> None:
    shutil.rmtree(BUILD / "meson", ignore_errors=True)
    flags = "-O1 -g1 -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    options = ["--buildtype=plain", "-Db_sanitize=address,undefined", "-Db_lundef=false"]
    options += ["-Ddefault_library=static", "-Dbenchmarks=disabled", f"-Dcpp_args={flags}"]
    subprocess.run(
        ["meson", "setup", BUILD / "meson", ROOT, *options],
        env={"CXX": "clang++", **os.environ},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    subprocess.run(["ninja", "-C", BUILD / "meson", FUZZER], check=True)


def cpu_seconds_of(process: subprocess.Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run_for(process: subprocess.Popen[bytes], seconds: int) -> float:
    """Returns the CPU time used. libFuzzer's own limit counts the time spent waiting, too."""
    used = 0.0
    while process.poll() is None:
        used = cpu_seconds_of(process)
        if used >= seconds:
            process.send_signal(signal.SIGUSR1)  # It ends after the input under way.
        time.sleep(1)
    return used


def fuzz(target: str, seconds: int, flags: list[str]) -> bool:
    """Returns whether nothing was found."""
    folder = BUILD / "runs" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds_of(target)):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    command = [*FIXED_ADDRESSES, str(BUILD / "meson" / FUZZER), "corpus", str(KEPT / target)]
    command += ["-max_len=16384", "-timeout=120", "-malloc_limit_mb=512"]
    command += ["-print_final_stats=1", "-print_funcs=0", *flags]

    with (folder / "log").open("w") as log, tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        variables = {**os.environ, "SPMAP_FUZZ_TARGET": target, "TMPDIR": scratch}
        process = subprocess.Popen(command, cwd=folder, env=variables, stderr=log)
        used = run_for(process, seconds)
    runs = re.search(rb"executed_units: (\d+)", (folder / "log").read_bytes())
    print(
        f"{'FAIL' if process.returncode else 'ok':4} {target:9} {used:5.0f} s CPU"
        f" {int(runs[1]) if runs else 0:9} executions",
        flush=True,
    )
    return process.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "targets", nargs="*", default=sorted(path.name for path in KEPT.glob("[!.]*"))
    )
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    parser.add_argument("--no-build", action="store_true", help="use the last build")
    parser.add_argument("--flag", action="append", default=[], help="such as --flag=-seed=1")
    arguments = parser.parse_args()
    if not arguments.no_build:
        build()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        run = partial(fuzz, seconds=arguments.seconds, flags=arguments.flag)
        results = list(pool.map(run, arguments.targets))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
