"""Lists the public names as they are now, in the sections of public_names.txt.

Run as a script, this prints the section that is named, or else the whole file.
"""

import dataclasses
import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import spmap

ROOT = Path(__file__).resolve().parents[3]
PROTOCOLS = [
    "__arrow_c_stream__",
    "__contains__",
    "__enter__",
    "__getitem__",
    "__getitems__",
    "__iter__",
    "__len__",
    "__matmul__",
    "__rmatmul__",
]
MADE_BY_THE_LIBRARY = (spmap.Dataset, spmap.Field, spmap.Loader)


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def example_bytes():
    """A dataset in which everything that is optional is there."""
    fields = {"x": spmap.sparse(np.eye(2)), "y": np.arange(2)}
    return spmap.serialize(fields, column_data={"x": {"length": [3, 4]}})


# Python


def signature_of(function):
    """Names, kinds and defaults, without types."""
    if hasattr(function, "__nb_signature__"):
        ((text, _, defaults),) = function.__nb_signature__
        text = re.sub(r": [^,=)]+?(?=[,)]| =)", "", text[text.index("(") : text.rindex(" ->")])
        return re.sub(r" = \\=?(\d+)", lambda match: f"={defaults[int(match[1])]!r}", text)
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def public_names(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def public_members(owner):
    """Of a module, those of `__all__`, and whatever else it defines without an underscore."""
    members = {name: getattr(owner, name) for name in public_names(owner)}
    if not inspect.ismodule(owner):
        return members
    return {
        name: value
        for name, value in members.items()
        if name in getattr(owner, "__all__", ())
        or getattr(value, "__module__", None) == owner.__name__
    }


def is_ours(kind):
    return kind.__module__.partition(".")[0] == "spmap"


def defines(owner, member):
    """What is only inherited from a framework is no promise of ours."""
    return any(member in vars(base) for base in owner.__mro__ if is_ours(base))


def describe(name, value):
    if not inspect.isclass(value):
        yield name + signature_of(value) if callable(value) else name
    elif issubclass(value, Exception):
        yield f"{name}: {value.__base__.__name__}"
        yield from (f"{name}.{each}" for each in public_names(value) if each in vars(value))
    elif issubclass(value, tuple):
        yield f"{name}({', '.join(value._fields)})"
    else:
        yield name if value in MADE_BY_THE_LIBRARY else name + signature_of(value.__init__)
        yield from (f"{name}.{protocol}" for protocol in PROTOCOLS if defines(value, protocol))
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        members = {field.name: None for field in fields} | public_members(value)
        for member_name in sorted(members):
            yield from describe(f"{name}.{member_name}", members[member_name])


def describe_module(name):
    yield name
    for member_name, member in public_members(importlib.import_module(name)).items():
        yield from describe(f"{name}.{member_name}", member)


def describe_result(call, value):
    """An object or a class without a public name: what it is, and what spmap has added to that."""
    kind = value if inspect.isclass(value) else type(value)
    base = next(each for each in kind.__mro__ if not is_ours(each))
    yield f"{call} -> {base.__name__}"
    names = getattr(value, "_fields", None) if base is tuple else None
    for name in names or [name for name in public_names(value) if not hasattr(base, name)]:
        yield f"{call}.{name}"


def list_python():
    from spmap import _xgboost

    yield from describe("spmap.__version__", spmap.__version__)
    # What a module has is listed below, or in the section "tensorflow".
    modules = [each.name for each in pkgutil.iter_modules(spmap.__path__)]
    yield f"modules: {', '.join(name for name in modules if not name.startswith('_'))}"
    for module in ("spmap", "spmap.dask", "spmap.torch"):
        yield from describe_module(module)

    data = spmap.restore(example_bytes())
    x, loader = data["x"], data.batches(1, within="y")
    yield from describe_result("spmap.Dataset.to_xgboost()", _xgboost.Batches)
    yield from describe_result("spmap.Field.column_data", x.column_data)
    yield from describe_result("spmap.Field.column_stats()", x.column_stats())
    yield from describe_result("spmap.Field.sample_stats()", x.sample_stats())
    yield from describe_result("spmap.categorical()", spmap.categorical(["a"]))
    yield from (f"spmap.Loader.state_dict()[{key!r}]" for key in loader.state_dict())
    for value in (data, x, loader, data.to_torch(1)):  # What only an instance has.
        own = set(public_names(value)) - set(dir(type(value)))
        yield from (f"{type(value).__name__}().{name}" for name in sorted(own))
    try:
        data["absent"]
    except KeyError as error:
        yield from describe_result("a built-in error", error)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.libsvm").write_text("1 1:2\n")
        summary = spmap.convert(Path(folder, "a.libsvm"), Path(folder, "a.spmap"))
    yield from (f"spmap.ConvertSummary.lines[{key!r}]" for key in summary.lines)


def list_tensorflow():
    os.environ["KERAS_BACKEND"] = "tensorflow"
    from spmap.keras import _DenseBatches
    from spmap.tensorflow._watched import _Watched

    yield from describe_module("spmap.keras")
    yield from describe_module("spmap.tensorflow")
    yield from describe_result("spmap.Dataset.to_keras() on JAX and PyTorch", _DenseBatches)
    yield from describe_result("spmap.Dataset.to_keras() on TensorFlow", _Watched)


# C++


def cpp_compounds():
    """The namespaces, types and headers of the reference. A missing or broken comment fails."""
    with tempfile.TemporaryDirectory() as folder:
        settings = "@INCLUDE=docs/reference/Doxyfile\nGENERATE_HTML=NO\nGENERATE_XML=YES\n"
        output_of("doxygen", "-", input=f"{settings}OUTPUT_DIRECTORY={folder}\n")
        files = sorted(Path(folder, "xml").glob("*.xml"))
        return [each for file in files for each in ElementTree.parse(file).iter("compounddef")]


def code_in(element, path):
    """The C++ text, with spaces that do not depend on Doxygen's version."""
    found = element.find(path)
    text = " ".join(("" if found is None else "".join(found.itertext())).split())
    text = re.sub(r" ?([^\w \"]) ?", r"\1", text).replace(",", ", ")
    return re.sub(r"([>&*)])(?=\w)", r"\1 ", text)


def template_of(element):
    parameters = [
        " ".join(filter(None, (code_in(each, "type"), code_in(each, "declname"))))
        + ("=" + code_in(each, "defval")).removesuffix("=")
        for each in element.findall("templateparamlist/param")
    ]
    return f"template<{', '.join(parameters)}> " if parameters else ""


def describe_cpp_member(scope, member):
    name = f"{scope}::{code_in(member, 'name')}"
    flags = [each for each in ("static", "explicit", "constexpr") if member.get(each) == "yes"]
    flags += ["virtual"] if member.get("virt") in ("virtual", "pure-virtual") else []
    kind = re.sub(r"\bconstexpr ?", "", code_in(member, "type"))
    if member.get("kind") == "enum":
        values = member.findall("enumvalue")
        listed = ", ".join(code_in(each, "name") + code_in(each, "initializer") for each in values)
        return f"enum {name}{':' + kind if kind else ''} {{{listed}}}"
    if member.get("kind") == "typedef":
        return f"using {name}={kind}{code_in(member, 'argsstring')}"
    declarator = name + code_in(member, "argsstring") + code_in(member, "initializer")
    return template_of(member) + " ".join(filter(None, (*flags, kind, declarator)))


def place_of(element):
    location = element.find("location")
    return location.get("declfile", location.get("file")), int(location.get("line"))


def list_cpp():
    """In the order of the headers, since that of an aggregate's members is part of the promise."""
    found = []
    for compound in cpp_compounds():
        if compound.get("prot") == "private":
            continue
        kind, name = compound.get("kind"), code_in(compound, "compoundname")
        if kind in ("class", "struct"):
            bases = "".join(
                f":{code_in(base, '.')}" for base in compound.findall("basecompoundref")
            )
            found.append((place_of(compound), f"{template_of(compound)}{kind} {name}{bases}"))
        for member in compound.iter("memberdef"):
            if member.get("prot") != "private" and member.get("kind") != "friend":
                scope = "" if kind == "file" else name
                found.append((place_of(member), describe_cpp_member(scope, member)))
    for header in sorted(ROOT.glob("include/**/*.*")):
        name = str(header.relative_to(ROOT / "include"))
        yield f"#include <{name}>"
        yield from (f"  {line}" for (file, _), line in sorted(found) if file == name)


# The command, and what surrounds the package


def command(*arguments):
    return output_of(sys.executable, "-m", "spmap._formats.command", *arguments)


def describe_flags(name, help_text):
    yield re.search(r"^Usage: (.*)", help_text, re.MULTILINE)[1]
    for flags, value in re.findall(r"^  (-\S+) ?(\S*)", help_text, re.MULTILINE):
        # Any other word after a flag is only an example of its value.
        shown = f" {value}" if "|" in value else " VALUE" if value else ""
        yield f"{name} {flags}{shown}"


def json_keys(path, value):
    for key, member in value.items():
        yield f"{path}.{key}"
        if isinstance(member, dict):
            yield from json_keys(f"{path}.{key}", member)


def list_command():
    overview = command("--help")
    yield from describe_flags("spmap", overview)
    subcommands = overview.partition("Subcommands:\n")[2].partition("\n\n")[0]
    helps = {name: command(name, "--help") for name in re.findall(r"^  (\w+)", subcommands, re.M)}
    for name in sorted(helps):
        yield from describe_flags(f"spmap {name}", helps[name])
    sentences = " ".join(helps["convert"].split())
    formats = re.search(r"--from .*?One of (.*?) --", sentences)[1].split(", ")
    yield from (f"spmap convert --from {name}" for name in sorted(formats))
    endings = re.findall(r"\.\w+", re.search(r"name ends in (.*?) Options:", sentences)[1])
    yield from (f"spmap convert IN OUT{ending}" for ending in sorted(endings))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.spmap").write_bytes(example_bytes())
        report = json.loads(command("inspect", "--json", "--stats", f"{folder}/a.spmap"))
    report["fields"] = {"NAME": (field := report["fields"]["x"])}
    field["column_data"] = {"NAME": field["column_data"]["length"]}
    yield from sorted(json_keys("spmap inspect --json ", report))


def list_environment():
    """Our own variables, and any name in capitals in a file that reads the environment."""
    names = set()
    for folder in ("include", "lib", "python", "tools"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".cpp", ".hpp", ".py"):
                text = file.read_text()
                start = "[A-Z]" if re.search(r"getenv\(|environ\b|envname", text) else "SPMAP_"
                names.update(re.findall(rf'"({start}[A-Z_]+)"', text))
    return sorted(f"${name}*" if name.endswith("_") else f"${name}" for name in names)


def list_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].keys() - {"lint", "test"}
    return [f"spmap[{name}]" for name in sorted(extras)]


SECTIONS = {
    "python": list_python,
    "tensorflow": list_tensorflow,
    "c++": list_cpp,
    "command": list_command,
    "environment": list_environment,
    "extras": list_extras,
}


def listing(section):
    """Made in a process of its own, since the frameworks do not mix."""
    return output_of(sys.executable, __file__, section)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*SECTIONS[sys.argv[1]](), sep="\n")
    else:
        print(*(f"## {section}\n{listing(section)}" for section in SECTIONS), sep="\n", end="")
