"""Cross-compiles for aarch64, and runs tests and the command under QEMU.

QEMU shows what Arm's instructions and compiler make of the code. It does not show their speed, nor
the weaker order in which Arm's cores see each other's writes.
"""

import os
import platform
import random
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
SYSROOT = ROOT / "build-arm/sysroot"
BUILD = ROOT / "build-arm/build"
NATIVE_COMMAND = Path(os.environ.get("SPMAP_BUILD_DIR", ROOT / "build")) / "tools/spmap"
GOLDEN_FILES = sorted((ROOT / "format/golden").glob("*.spmap"))

# The first version of the architecture, which has NEON and no SVE.
OLDEST_CPU = "cortex-a72"

# The suites that depend on vectors, rounding or the sign of char, each with a filter of its tests.
# It leaves out slow ones, and those that start a program, or threads after a fork: QEMU cannot.
SUITES = {
    "codec": "*",
    "golden": "*",
    "core": "-BufferPool.AddsLittle*:*InAForkedChild",
    "read": "-*Fork*:*AnotherProcess*:Direct.FallsBackWhereIoUring*:Direct.ReadsOfManyShardsShare*",
    "convert": "-Corpus.*",
    "view": "*",
    "math": "MathOfFile.AProductIsRounded*:MathOfFile.ThreadsThatShareOut*",
    "loader": "-Fork.*:Exit.*:Permutation.*Often*:Permutation.IsIndependent*",
}

pytestmark = pytest.mark.long


def program_of(suite):
    return f"tests/{suite}/{suite}_test"


@pytest.fixture(scope="module", autouse=True)
def cross_build():
    if platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("only Debian's own sources have its arm64 libraries too")
    for needed in ["aarch64-linux-gnu-g++", "qemu-aarch64"]:
        if not shutil.which(needed):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {needed}")
    targets = ["tools/spmap", *map(program_of, SUITES)]
    subprocess.run([ROOT / "tests/arm/build.sh", *targets], check=True)


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def on_arm(program, *arguments, cpu=OLDEST_CPU, qemu_options=()):
    # Emulated, the suites' own long tests would take too long.
    qemu = ["qemu-aarch64", "-L", SYSROOT, "-U", "SPMAP_LONG_TESTS", "-cpu", cpu, *qemu_options]
    return output_of(*qemu, BUILD / program, *arguments)


def arm_spmap(*arguments):
    return on_arm("tools/spmap", *arguments)


def native_spmap(*arguments):
    return output_of(NATIVE_COMMAND, *arguments)


@pytest.mark.parametrize("suite", SUITES)
def test_suite_passes(suite, tmp_path):
    report = tmp_path / "report.xml"
    on_arm(program_of(suite), f"--gtest_filter={SUITES[suite]}", f"--gtest_output=xml:{report}")
    assert ElementTree.parse(report).find(".//testcase[@result='completed']") is not None


# Graviton 4 has SVE of 128 bits, Graviton 3 of 256 and the A64FX of 512.
@pytest.mark.parametrize("cpu", [OLDEST_CPU, "max,sve128=on", "max,sve256=on", "a64fx"])
def test_golden_files_are_decoded_by_neon(cpu, tmp_path):
    log = tmp_path / "log"
    # QEMU names the function of each piece of code when it first runs it.
    on_arm(program_of("golden"), cpu=cpu, qemu_options=["-d", "in_asm", "-D", log])
    targets = set(re.findall(r"^IN: _ZN5spmap6detail\d+N_([A-Z_]+)", log.read_text(), re.M))
    assert targets in [{"NEON"}, {"NEON_WITHOUT_AES"}]  # Highway renamed it after 1.0.3.


def test_golden_files_are_read_with_pages_of_64_kib():
    on_arm(program_of("golden"), qemu_options=["-p", "65536"])


# Each of QEMU's CPUs has them, but a Raspberry Pi 4 does not.
def test_library_has_no_cryptographic_instructions():
    code = output_of("aarch64-linux-gnu-objdump", "-d", "--no-addresses", BUILD / "lib/libspmap.so")
    instructions = set(re.findall(r"^\t[0-9a-f]{8} \t(\w+)", code, re.M))
    assert "tbl" in instructions  # NEON's shuffle.
    assert [
        name for name in instructions if name.startswith(("aes", "sha1", "sha2", "pmull"))
    ] == []


def converted_by(spmap, source, target, *options):
    spmap("convert", source, target, "--no-sync", *options)
    return target.read_bytes()


@pytest.mark.parametrize("golden", GOLDEN_FILES, ids=lambda path: path.stem)
def test_packing_gives_the_same_bytes_as_here(golden, tmp_path):
    plain = tmp_path / "plain.spmap"  # Packed records might only be copied.
    native_spmap("convert", golden, plain, "--no-sync")
    packed = converted_by(arm_spmap, plain, tmp_path / "arm.spmap", "--pack")
    assert packed == converted_by(native_spmap, plain, tmp_path / "native.spmap", "--pack")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_command_converts_verifies_and_shows_as_here(dtype, tmp_path):
    rng = random.Random(1)
    spellings = [
        lambda: "1",
        lambda: str(1 + int(rng.expovariate(0.5))),
        lambda: f"{rng.uniform(-99, 99):.2f}",
        lambda: repr(rng.randrange(256) / 255),
        lambda: rng.choice(["0.1", "-2.5e-3", "nan", "inf", "-0.0"]),
        lambda: repr(rng.gauss(0, 1)),
    ]
    source = tmp_path / "in.libsvm"
    with source.open("w") as lines:
        for sample in range(2000):
            spell = rng.choice(spellings)
            columns = sorted(rng.sample(range(rng.choice([300, 1 << 20])), rng.randrange(200)))
            print(sample % 3, *(f"{column}:{spell()}" for column in columns), file=lines)

    target = tmp_path / "out.spmap"
    options = ["--dtype", dtype, "--pack"]
    expected = converted_by(native_spmap, source, target, *options)
    target.unlink()
    assert converted_by(arm_spmap, source, target, *options) == expected
    assert "ok, 2,000 samples" in arm_spmap("verify", target)
    assert arm_spmap("head", target) == native_spmap("head", target)
    text = converted_by(arm_spmap, target, tmp_path / "arm.libsvm")
    assert text == converted_by(native_spmap, target, tmp_path / "native.libsvm")
