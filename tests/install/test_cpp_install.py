"""Builds two small programs outside the tree, in each way that the library can be found."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SPMAP_BUILD_DIR", ROOT / "build"))


def run(*command, cwd=None, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def meson_info(build, subject):
    return json.loads((build / f"meson-info/intro-{subject}.json").read_text())


def install(build, stage):
    """Under `stage`, so the prefix is also one that has been moved."""
    meson = shlex.split(run("ninja", "-t", "commands", "-s", "meson-internal__install", cwd=build))
    # The Meson that made the build, since another version cannot read it.
    program = meson[meson.index("install") - 1]
    run(program, "install", "--no-rebuild", "--tags=runtime,devel", f"--destdir={stage}", cwd=build)
    return next(stage.rglob("include/spmap")).parents[1]


def libdir_of(prefix):
    return next(prefix.rglob("spmap.pc")).parents[1]


def check_programs(folder):
    assert run("./core", cwd=folder) == "1.5 4\n"
    assert run("./convert", cwd=folder) == "2 entries\n"


def check_pkg_config(prefix, consumer):
    libdir = libdir_of(prefix)
    for module, program in ("spmap", "core"), ("spmap-convert", "convert"):
        flags = run(
            *["pkg-config", "--cflags", "--libs", f"--define-variable=prefix={prefix}", module],
            PKG_CONFIG_PATH=str(libdir / "pkgconfig"),
        )
        compiler = ["c++", "-std=c++20", f"{program}.cpp", "-o", program, f"-Wl,-rpath,{libdir}"]
        run(*compiler, *shlex.split(flags), cwd=consumer)
    check_programs(consumer)


def check_cmake(prefix, consumer):
    run("cmake", "-GNinja", "-S.", "-Bout", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=consumer)
    run("cmake", "--build", "out", cwd=consumer)
    check_programs(consumer / "out")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(BUILD, tmp_path_factory.mktemp("stage"))


@pytest.fixture
def consumer(tmp_path):
    return shutil.copytree(Path(__file__).parent / "consumer", tmp_path / "consumer")


def test_only_what_users_need_is_installed(prefix):
    assert os.listdir(prefix / "bin") == ["spmap"]
    assert set(os.listdir(prefix / "include/spmap")) == set(os.listdir(ROOT / "include/spmap"))
    libraries = {file.name.split(".")[0] for file in libdir_of(prefix).glob("lib*")}
    assert libraries == {"libspmap", "libspmap-convert"}


@pytest.mark.parametrize("name", ["libspmap", "libspmap-convert"])
def test_libraries_have_a_soversion(prefix, name):
    assert f"[{name}.so.1]" in run("readelf", "--dynamic", libdir_of(prefix) / f"{name}.so")


@pytest.mark.parametrize("name", ["libspmap", "libspmap-convert"])
def test_libraries_export_only_what_is_marked(prefix, name):
    headers = [*ROOT.glob("include/spmap/*.hpp"), *ROOT.glob("lib/**/*.hpp")]
    declarations = re.findall(
        r"SPMAP_(?:PRIVATE_)?API ([^;{(]+)", "".join(map(Path.read_text, headers))
    )
    marked = {declaration.split(" : ")[0].split()[-1] for declaration in declarations}
    library = libdir_of(prefix) / f"{name}.so"
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", library)
    names = [
        re.match(r"(?:[a-z ]+ for )?spmap::(?:detail::)?(\w+)", s) for s in symbols.splitlines()
    ]
    assert names
    assert {name and name[1] for name in names} <= marked


def test_the_command_finds_its_libraries(prefix):
    version = meson_info(BUILD, "projectinfo")["version"]
    assert run(prefix / "bin/spmap", "--version", LD_LIBRARY_PATH="") == f"spmap {version}\n"


def test_pkg_config(prefix, consumer):
    check_pkg_config(prefix, consumer)


def test_cmake(prefix, consumer):
    check_cmake(prefix, consumer)


@pytest.fixture
def static_build(consumer):
    """The consumer with spmap as a subproject, configured but not compiled."""
    (consumer / "subprojects").mkdir()
    (consumer / "subprojects/spmap").symlink_to(ROOT)
    options = ["--buildtype=plain", "--default-library=static", "--force-fallback-for=spmap"]
    options += ["--unity=on", "--unity-size=100"]
    run("meson", "setup", "build", *options, cwd=consumer)
    return consumer / "build"


def test_a_meson_subproject_has_only_the_libraries(static_build):
    targets = [target for target in meson_info(static_build, "targets") if target["subproject"]]
    folders = {
        Path(target["defined_in"]).resolve().relative_to(ROOT).parts[0] for target in targets
    }
    assert folders == {"format", "lib"}


@pytest.mark.long
def test_meson_subproject_and_static_libraries(static_build, consumer, tmp_path):
    """In one test, since both need the libraries compiled anew."""
    run("ninja", "-C", static_build)
    check_programs(static_build)

    static_prefix = install(static_build, tmp_path / "stage")
    assert not list(static_prefix.rglob("*.so"))
    check_pkg_config(static_prefix, consumer)
    check_cmake(static_prefix, consumer)
