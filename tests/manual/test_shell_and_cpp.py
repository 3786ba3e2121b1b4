"""Runs the manual's sh and cpp blocks: those of a page in order, in a folder that starts empty.

A cpp block with `int main` is a program. The others are statements, and those that no other block
separates share one main().
"""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual import FIRST_README, PAGES, ROOT, environment_for

BUILD = Path(os.environ.get("SPMAP_BUILD_DIR", ROOT / "build"))
BLOCK = re.compile(r"^```(sh|cpp)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include .*\n", re.MULTILINE)
WITH_BLOCKS = [page for page in PAGES if BLOCK.search(page.read_text())]


def program_of(blocks):
    """Each block opens a scope, so that it sees the earlier ones' names and may use them again."""
    includes = "".join(INCLUDE.findall("".join(blocks)))
    body = "".join("{\n" + INCLUDE.sub("", block) for block in blocks) + "}" * len(blocks)
    return f"#include <spmap/spmap.hpp>\n{includes}int main() {body}\n"


def steps_of(page):
    def kind_of(block):
        language, code = block
        return "statements" if language == "cpp" and "int main" not in code else language

    for kind, group in itertools.groupby(BLOCK.findall(page.read_text()), kind_of):
        blocks = [code for _, code in group]
        if kind == "statements":
            yield "cpp", program_of(blocks)
        else:
            yield from ((kind, code) for code in blocks)


def run(command, folder, code, environment=None):
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{code}\n{result.stdout}{result.stderr}"


def compile_program(code, program):
    source = program.with_suffix(".cpp")
    source.write_text(code)
    eigen = subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True).split()
    folders = [BUILD / "lib", BUILD / "lib/convert"]
    libraries = [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    compiler = ["c++", "-std=c++20", f"-I{ROOT / 'include'}", *eigen, source, "-o", program]
    run([*compiler, *libraries, "-lspmap-convert", "-lspmap"], program.parent, code)


def folder_of_command(code, scratch):
    """The C++ build's command, but for URLs, which only that of the Python package takes."""
    if "s3://" not in code:
        return BUILD / "tools"
    command = scratch / "spmap"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m spmap._formats.command "$@"\n')
    command.chmod(0o755)
    return scratch


def run_steps(page, scratch):
    folder = scratch / "empty"
    folder.mkdir()
    steps = list(steps_of(page))
    with environment_for("".join(code for _, code in steps)) as environment:
        for language, code in steps:
            if language == "sh":
                path = f"{folder_of_command(code, scratch)}{os.pathsep}{environment['PATH']}"
                run(["bash", "-e", "-c", code], folder, code, environment | {"PATH": path})
            else:
                compile_program(code, scratch / "example")
                run([scratch / "example"], folder, code, environment)


@pytest.mark.parametrize("page", [*WITH_BLOCKS, FIRST_README], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    run_steps(page, tmp_path)
