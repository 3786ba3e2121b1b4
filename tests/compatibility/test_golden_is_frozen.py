"""No golden file is changed or removed."""

import hashlib
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = ROOT / "format/golden"
FIRST_RELEASE = "b06fcf2"
#: The lists are golden too. A later release adds a list of its own.
LISTS = {
    "release-1": "d189a78774ff655d746130150a06e1f58f3e3320884faea793c2ff60c98944ee",
    "release-2": "5d6ac8ad8f3b9e175972c07611a9613190109c28ccad2db2f60e3f2771522268",
}


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def listed(release):
    lines = (GOLDEN / release / "SHA256SUMS").read_text().splitlines()
    return {ROOT / name: digest for digest, name in (line.split("  ", 1) for line in lines)}


@pytest.mark.parametrize("release", LISTS)
def test_each_file_is_as_listed(release):
    assert sha256_of(GOLDEN / release / "SHA256SUMS") == LISTS[release]
    assert {path: sha256_of(path) for path in listed(release)} == listed(release)


def test_each_file_is_listed():
    own = {GOLDEN / "README.md", *(GOLDEN / release / "SHA256SUMS" for release in LISTS)}
    files = {path for path in GOLDEN.rglob("*") if path.is_file()}
    assert files.difference(own, *map(listed, LISTS)) == set()


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=True).stdout


def test_the_files_of_release_1_are_those_of_its_commit():
    try:
        git("cat-file", "-e", f"{FIRST_RELEASE}^{{commit}}")
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("needs the history of the repository")
    paths = ("README.md", "examples", "format/golden")
    names = git("ls-tree", "-r", "--name-only", FIRST_RELEASE, *paths).decode().splitlines()
    names.remove("format/golden/README.md")
    assert len(names) == 40
    for name in names:
        kept = (ROOT if name.startswith("format/") else GOLDEN / "release-1/source") / name
        assert kept in listed("release-1")
        assert kept.read_bytes() == git("show", f"{FIRST_RELEASE}:{name}"), name
