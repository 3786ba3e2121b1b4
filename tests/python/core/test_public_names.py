"""The public names and signatures are a promise: add to public_names.txt, but change no line.

Run as a script, this prints the listing.
"""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import spmap
import spmap.dask

PROTOCOLS = [
    "__arrow_c_stream__",
    "__contains__",
    "__enter__",
    "__getitem__",
    "__getitems__",
    "__iter__",
    "__len__",
]
MADE_BY_THE_LIBRARY = (spmap.Dataset, spmap.Field, spmap.Loader)


def signature_of(function):
    """Names, kinds and defaults, without types."""
    if hasattr(function, "__nb_signature__"):
        ((text, _, defaults),) = function.__nb_signature__
        text = re.sub(r": [^,=)]+?(?=[,)]| =)", "", text[text.index("(") : text.rindex(" ->")])
        return re.sub(r" = \\=?(\d+)", lambda match: f"={defaults[int(match[1])]!r}", text)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def public_members(owner):
    if inspect.ismodule(owner):
        return {name: getattr(owner, name) for name in owner.__all__}
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


def defines(owner, member):
    """What is only inherited from a framework is no promise of ours."""
    return any(
        member in vars(base) for base in owner.__mro__ if base.__module__.startswith("spmap")
    )


def describe(name, value):
    if not inspect.isclass(value):
        yield name + signature_of(value) if callable(value) else name
    elif issubclass(value, Exception):
        yield f"{name}: {value.__base__.__name__}"
    elif issubclass(value, tuple):
        yield f"{name}({', '.join(value._fields)})"
    else:
        yield name if value in MADE_BY_THE_LIBRARY else name + signature_of(value.__init__)
        yield from (f"{name}.{protocol}" for protocol in PROTOCOLS if defines(value, protocol))
        for member_name, member in public_members(value).items():
            yield from describe(f"{name}.{member_name}", member)


def listing():
    return [
        line
        for module in (spmap, spmap.dask, spmap.torch)
        for name, value in public_members(module).items()
        for line in describe(f"{module.__name__}.{name}", value)
    ]


def test_the_names_and_signatures_are_those_promised():
    # In a process of its own, since it imports PyTorch.
    found = subprocess.check_output([sys.executable, __file__], text=True)
    assert found == Path(__file__).with_name("public_names.txt").read_text()


def test_no_other_name_looks_public():
    names = {name for name in dir(spmap) if not name.startswith("_")}
    assert names - {"dask", "keras", "tensorflow", "torch"} == set(spmap.__all__)


def test_everything_public_has_a_docstring():
    for name, value in (public_members(spmap) | public_members(spmap.dask)).items():
        assert value.__doc__, name
        if inspect.isclass(value) and not (
            issubclass(value, Exception) or dataclasses.is_dataclass(value)
        ):
            for member_name, member in public_members(value).items():
                # The binding puts the signature in front.
                text = re.sub(rf"^{member_name}\(.*", "", member.__doc__ or "")
                assert text.strip(), f"{name}.{member_name}"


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


if __name__ == "__main__":
    print(*listing(), sep="\n")
