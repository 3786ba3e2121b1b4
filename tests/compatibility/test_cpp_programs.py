"""Programs of release 1 compile against the public headers and the shared library, and print the
same as they did then. The tests of the manual run the blocks of its README.
"""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SPMAP_BUILD_DIR", ROOT / "build"))
RELEASE = ROOT / "format/golden/release-1"


def compiled(source, folder):
    program, libraries = folder / source.stem, BUILD / "lib"
    command = ["c++", "-std=c++20", f"-I{ROOT / 'include'}", source, "-o", program]
    subprocess.run([*command, f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lspmap"], check=True)
    return program


def output_of(folder, *command, **options):
    return subprocess.check_output(command, cwd=folder, text=True, **options)


def without_times(output):
    return re.sub(r" in [\d.]+ (s|microseconds|ms: \S+ M/s)", "", output).splitlines()


def test_demo(tmp_path):
    demo = compiled(RELEASE / "source/examples/demo.cpp", tmp_path)
    assert without_times(output_of(tmp_path, demo, RELEASE / "files/a.spmap")) == [
        "Read the samples and streamed them into a file of 0.00 MB",
        "Reopened it",
        "  id: dense int64 [41], 41 entries, 0.00 MB",
        "  x: sparse float32 [41, 6], 82 entries, 0.00 MB (dense: 0.00 MB)",
        "  tokens: ragged int16 [41, *], 40 entries, 0.00 MB",
        "Read 41 samples in shuffled batches of 512 (first epoch, verifying checksums)",
        "Read 41 samples in shuffled batches of 512 (second epoch)",
    ]
    # The number of entries depends on the standard library's random numbers.
    written, _, x, *rest = without_times(output_of(tmp_path, demo))
    assert re.fullmatch(
        r"Generated the samples and streamed them into a file of 92\.\d+ MB", written
    )
    assert re.match(r"  x: sparse float32 \[200000, 3, 31, 31\], 113\d{5} entries, 91\.\d+ MB", x)
    assert rest == [
        "  y: dense int32 [200000], 200000 entries, 0.80 MB",
        "Read 200000 samples in shuffled batches of 512 (first epoch, verifying checksums)",
        "Read 200000 samples in shuffled batches of 512 (second epoch)",
    ]
    assert os.listdir(tmp_path) == ["demo"]


def noisy_libsvm(rows):
    """One label in nine is wrong, so that the accuracy depends on the order of the samples."""
    for row in rows:
        columns = {1 + (row * row * step + row // step) % 199 % 60 for step in (3, 7, 13, 31)}
        is_positive = (sum(column % 3 - 1 for column in columns) > 0) != (row % 9 == 0)
        yield f"{int(is_positive)} " + " ".join(f"{column}:1" for column in sorted(columns))


def test_logistic_regression(tmp_path):
    program = compiled(RELEASE / "source/examples/logistic_regression.cpp", tmp_path)
    (tmp_path / "train.libsvm").write_text("\n".join(noisy_libsvm(range(1500))))
    (tmp_path / "test.libsvm").write_text("\n".join(noisy_libsvm(range(1500, 2500))))
    convert = (BUILD / "tools/spmap", "convert")
    output_of(tmp_path, *convert, "train.libsvm", "train.spmap")
    output_of(tmp_path, *convert, "test.libsvm", "test.spmap", "--like", "train.spmap")
    assert output_of(tmp_path, program, "train.spmap", "test.spmap").splitlines() == [
        f"epoch {epoch}: test accuracy {percent}%"
        for epoch, percent in enumerate(["85.60", "86.10", "85.40", "84.90", "86.40"], start=1)
    ]


def test_loader_states(tmp_path):
    program = compiled(Path(__file__).with_name("loader_states.cpp"), tmp_path)
    data, states = RELEASE / "files/a.spmap", (RELEASE / "cpp-states.txt").read_text()
    resumed = output_of(tmp_path, program, "resume", data, input=states)
    assert resumed == (RELEASE / "cpp-resumed.txt").read_text()
    assert output_of(tmp_path, program, "save", data) == states
