"""Each way to install gives the package and the command, in a clean environment."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from manual import ROOT, python_blocks

# What libc and libstdc++ consist of.
SYSTEM_LIBRARY = r"(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+|ld-linux[\w-]*)\.so[.\d]*"

# The projects that THIRD-PARTY.txt does not call by the name of their library.
PROJECTS = {"bz2": "bzip2", "hwy": "Highway", "isal": "ISA-L", "z": "zlib", "zstd": "Zstandard"}

USE_THE_PACKAGE = """
import importlib.metadata, sys, numpy, spmap
assert spmap.__file__.startswith(sys.prefix), spmap.__file__
assert spmap.__version__ == importlib.metadata.version("spmap")
spmap.save("eye.spmap", spmap.sparse(numpy.eye(7)), encoding="packed")
assert spmap.load("eye.spmap").nnz == 7
print(*sorted(package.name for package in importlib.metadata.distributions()))
"""

needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def check_installing(source, folder, base_python=sys.executable):
    run(base_python, "-m", "venv", "--without-pip", folder / "env")
    python, command = folder / "env/bin/python", folder / "env/bin/spmap"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", source)
    installed = run(python, "-c", USE_THE_PACKAGE, cwd=folder).split()
    assert installed == ["nanobind-backend", "numpy", "scipy", "spmap"]
    run(command, "convert", "eye.spmap", "eye.mtx", cwd=folder)
    assert "\n7 7 7\n" in (folder / "eye.mtx").read_text()
    run(python, "-c", python_blocks(ROOT / "README.md"), cwd=folder)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(ROOT / "dev", "wheel", folder)
    (repaired,) = folder.iterdir()
    return repaired


def test_the_repaired_wheel(wheel, tmp_path):
    assert f"-cp3{sys.version_info.minor}-abi3-manylinux_" in wheel.name
    check_installing(wheel, tmp_path)


def test_the_wheel_holds_the_package_and_needs_only_libc_and_libstdcxx(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
        names = [name for name in archive.namelist() if not name.endswith("/")]
    assert {"spmap/py.typed", "spmap/_core.pyi", "spmap/torch/__init__.py"} <= set(names)
    assert [name for name in names if name.endswith("dist-info/licenses/LICENSE")]
    assert all(re.match(r"spmap(\.libs|-.*\.dist-info)?/", name) for name in names)
    assert not [name for name in names if re.search(r"\.(pyc|hpp|a)$|libspmap", name)]
    binaries = list(tmp_path.rglob("*.so*"))
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", *binaries)))
    assert "libc.so.6" in needed
    outside = needed - {binary.name for binary in binaries}
    assert [name for name in outside if not re.fullmatch(SYSTEM_LIBRARY, name)] == []


def test_the_wheel_credits_each_library_that_it_holds(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (notices,) = (name for name in archive.namelist() if name.endswith("/THIRD-PARTY.txt"))
        credits = archive.read(notices).decode().lower()
        held = re.findall(r"spmap\.libs/lib([a-z0-9]+)", "\n".join(archive.namelist()))
    assert held
    assert [name for name in held if PROJECTS.get(name, name).lower() not in credits] == []


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("micromamba"), reason="the other Pythons come by micromamba")
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_the_same_wheel_serves_a_later_python(wheel, tmp_path, version):
    channel = ["--override-channels", "--channel=conda-forge"]
    run("micromamba", "create", "--yes", "-p", tmp_path / "base", *channel, f"python={version}")
    check_installing(wheel, tmp_path, tmp_path / "base/bin/python")


@pytest.mark.long
@needs_git
@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("debootstrap"), reason="it needs root and debootstrap"
)
def test_the_wheel_runs_the_readme_on_a_debian_with_only_python(wheel, tmp_path):
    (tmp_path / "home").mkdir()
    shutil.copy(wheel, tmp_path / "home")
    (tmp_path / "home/readme.py").write_text(python_blocks(ROOT / "README.md"))
    steps = """
        set -e; cd /home
        apt-get update; apt-get install -y --no-install-recommends python3-venv
        test -z "$(command -v c++)"
        python3 -m venv env; . env/bin/activate; pip install ./spmap-*.whl
        python readme.py; spmap verify train.spmap; spmap convert train.spmap train.libsvm
    """
    run(ROOT / "scripts/on_bare_debian.sh", tmp_path, steps)
    assert (tmp_path / "home/train.libsvm").read_text().count("\n") == 1000


@pytest.mark.long
def test_pip_install_from_the_checkout(tmp_path):
    check_installing(ROOT, tmp_path)


@pytest.mark.long
@needs_git
def test_pip_install_from_git(tmp_path):
    check_installing(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.mark.long
@needs_git
def test_the_sdist(tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "-o", tmp_path, ROOT)
    check_installing(*tmp_path.glob("*.tar.gz"), tmp_path)
