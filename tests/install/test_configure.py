"""`./dev` must notice a package that was installed or removed after the build was configured."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PROJECT = """
project('probe', 'cpp')
meson.get_compiler('cpp').has_header('probe.h', required: get_option('tests'))
"""
CONFIGURE = """
source "$0/scripts/packages.sh" && source "$0/scripts/build.sh"
packages='test probe-dev header probe.h'
configure build "$@"
"""


def test_a_header_that_comes_or_goes_is_noticed(tmp_path):
    (tmp_path / "meson.build").write_text(PROJECT)
    (tmp_path / "meson_options.txt").write_text("option('tests', type: 'feature')")
    header = tmp_path / "include/probe.h"
    header.parent.mkdir()

    def configures(*options):
        variables = os.environ | {"CPLUS_INCLUDE_PATH": str(header.parent)}
        command = ["bash", "-c", CONFIGURE, ROOT, *options]
        return subprocess.run(command, cwd=tmp_path, env=variables).returncode == 0

    assert configures("-Dtests=auto", "-Dwerror=true")
    header.touch()
    assert configures("-Dtests=enabled")
    options = json.loads((tmp_path / "build/meson-info/intro-buildoptions.json").read_text())
    assert next(option["value"] for option in options if option["name"] == "werror")

    kept = tmp_path / "build/object.o"
    kept.touch()
    assert configures("-Dtests=enabled")
    assert kept.exists()

    header.unlink()
    assert not configures("-Dtests=enabled")
    assert configures("-Dtests=auto")
