"""How Sphinx makes the Python reference from the docstrings. ./dev docs runs it."""

import re
from typing import Any

import spmap

project = "spmap"
release = spmap.__version__
html_show_copyright = html_show_sourcelink = html_copy_source = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "260px"}
html_sidebars = {"**": ["about.html", "searchfield.html", "localtoc.html"]}
toc_object_entries_show_parents = "hide"
smartquotes = False  # Quoted values are there to be copied.

extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "py:obj"  # `Dataset` becomes a link.
autodoc_member_order = "groupwise"
napoleon_use_ivar = True
napoleon_attr_annotations = False
autodoc_default_options = {"members": True, "inherited-members": "BaseException, tuple"}
# The docstrings say what an argument may be. Spelt out, NumPy's DTypeLike alone fills four lines.
autodoc_typehints = "none"

MADE_BY_THE_LIBRARY = (spmap.Dataset, spmap.Field, spmap.Loader)


def shown_signature(
    app: Any, what: str, name: str, value: Any, options: Any, signature: str | None, result: Any
) -> tuple[str, None] | None:
    if not signature:
        return None
    if value in MADE_BY_THE_LIBRARY:
        return "", None
    # nanobind gives a signature only as text, with `self` and with types of its own.
    if signature == "(*args, **kwargs)":
        signature = value.__init__.__doc__.removeprefix("__init__").partition(" ->")[0]
    plain = re.sub(r": [^,=]+?(?=[,)]| =)|self(, )?", "", signature)
    return plain.replace(" = ", "=").replace("Ellipsis", "..."), None


def is_hidden(app: Any, what: str, name: str, value: Any, skip: bool, options: Any) -> bool | None:
    """The docstring of a named tuple describes its fields."""
    return type(value).__name__ == "_tuplegetter" or None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", shown_signature)
    app.connect("autodoc-skip-member", is_hidden)
