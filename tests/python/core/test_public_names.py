"""The public names are a promise, and public_names.txt lists them.

A new name needs a line there, and a line may gain optional arguments or values at its end. No line
may go or change in any other way. Run public_names.py to print the listing.
"""

import ast
import inspect
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from public_names import ROOT, SECTIONS, listing, output_of, public_members

import spmap

PROMISED = Path(__file__).with_name("public_names.txt").read_text()


def has_only_grown(old, new):
    """Whether `new` is `old` with more optional arguments, or more values, at the end."""
    if call := re.fullmatch(r"(.*?)((?:, \*\*\w+)?\)[^)]*)", old):
        start, end = map(re.escape, call.groups())
        return re.fullmatch(rf"{start}(, \*|(, )?[^,]+=[^,]+)*{end}", new) is not None
    return new.removesuffix("}").startswith(tuple(old.removesuffix("}") + mark for mark in ",|"))


def broken_promises(released, present):
    lines = present.splitlines()
    changed = [line for line in released.splitlines() if line not in lines]
    return [old for old in changed if not any(has_only_grown(old, new) for new in lines)]


@pytest.mark.parametrize("release", ["release-1", "release-2"])
def test_the_list_keeps_all_that_a_release_promised(release):
    released = (ROOT / "format/golden" / release / "public_names.txt").read_text()
    assert broken_promises(released, PROMISED) == []


@pytest.mark.parametrize(
    ("old", "grown", "broken"),
    [
        ("f(a, b=1)", "f(a, b=1, *, c=())", "f(a, c=2, b=1)"),
        ("f(a, **more)", "f(a, b=1, **more)", "f(a, b, **more)"),
        ("int f() const", "int f(int a=0) const", "int f(int a=0)"),
        ("enum E {a, b}", "enum E {a, b, c}", "enum E {a, bc}"),
        ("--io a|b", "--io a|b|c", "--io a"),
        ("spmap.name", "spmap.name", "spmap.names"),
    ],
)
def test_a_broken_promise_is_told_from_a_grown_one(old, grown, broken):
    assert broken_promises(old, grown) == []
    assert broken_promises(old, broken) == [old]


def test_every_promised_section_is_checked():
    assert re.findall(r"^## (.*)", PROMISED, re.MULTILINE) == list(SECTIONS)


@pytest.mark.parametrize("section", SECTIONS)
def test_the_names_and_signatures_are_those_promised(section):
    promised = PROMISED.partition(f"## {section}\n")[2].partition("\n## ")[0]
    assert listing(section).splitlines() == promised.splitlines()


@pytest.mark.parametrize("library", ["libspmap.so", "convert/libspmap-convert.so"])
def test_a_library_exports_only_promised_names_and_details(library):
    if "SPMAP_BUILD_DIR" not in os.environ:
        pytest.skip("it needs a Meson build")
    path = Path(os.environ["SPMAP_BUILD_DIR"], "lib", library)
    symbols = output_of("nm", "--dynamic", "--demangle", "--defined-only", path).splitlines()
    # The first name of each: "spmap::Dataset" of a member, and of its vtable.
    exported = {re.search(r"(?:spmap::)?\w+(?=::|[(<[]|$)", each)[0] for each in symbols}
    promised = set(re.findall(r"spmap::\w+", PROMISED))
    assert exported & promised
    assert exported - promised <= {"spmap::detail"}


def test_no_other_name_looks_public():
    names = {name for name in dir(spmap) if not name.startswith("_")}
    assert names - {"dask", "keras", "tensorflow", "torch"} == set(spmap.__all__)


def test_the_python_reference_builds_and_describes_every_name(tmp_path):
    """The C++ reference is checked by the section "c++", for which Doxygen reads the comments."""
    build = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--builder", "xml"]
    output_of(*build, ROOT / "docs/reference", tmp_path)
    described = {
        "{module}.{fullname}".format(**entry.find("desc_signature").attrib): entry
        for entry in ElementTree.parse(tmp_path / "index.xml").iter("desc")
    }
    python = PROMISED.partition("\n## ")[0]
    # Not special methods, and not the members of what a call returns.
    names = set(re.findall(r"^spmap(?:\.[^\W_]\w*)+(?=$|:|\(.*\)$)", python, re.MULTILINE))
    names -= {"spmap.dask", "spmap.torch"}
    assert set(described) <= names
    for name in sorted(names):
        if name in described:
            assert described[name].find("desc_content/paragraph") is not None, name
        else:
            owner, _, attribute = name.rpartition(".")
            listed = described[owner].iterfind("desc_content/field_list//literal_strong")
            assert attribute in [each.text for each in listed], name


def test_the_stub_declares_what_the_binding_has():
    stub = Path(spmap.__file__).with_name("_core.pyi").read_text()
    declared = {
        node.target.id if isinstance(node, ast.AnnAssign) else node.name
        for node in ast.walk(ast.parse(stub))
        if isinstance(node, ast.AnnAssign | ast.ClassDef | ast.FunctionDef)
    }
    bound = {
        member
        for name, value in vars(spmap._core).items()
        for member in [name, *(vars(value) if inspect.isclass(value) else ())]
    }
    public = {
        name
        for value in public_members(spmap).values()
        if inspect.isclass(value)
        for base in value.__mro__
        if base in vars(spmap._core).values()
        for name in vars(base)
        if not name.startswith("__")
    }
    assert "indptr" in public
    assert public <= declared <= bound
    assert Path(spmap.__file__).with_name("py.typed").exists()
