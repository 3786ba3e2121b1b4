"""The exceptions, and the way to raise one from Python.

Whatever its class, an error has `file`, `field`, `sample`, `line` and `cause`. They lie in its
`__dict__`, which pickle keeps. The library makes the message from them; never edit or parse it.
"""

import os
import warnings

from . import _core
from ._types import AnyError, StrPath


class Error(Exception):
    """The base of `CorruptError` and `FormatError`.

    These attributes are None where they do not apply. The built-in exceptions that spmap raises,
    such as ValueError and OSError, have them too.

    Attributes:
        file: The path as it was given, or a name such as "<buffer>".
        field: The field's name.
        sample: The sample's number, from 0.
        line: The line of a text file, from 1.
        cause: What is wrong, without the place.
    """

    __module__ = "spmap"

    file: str | None = None
    field: str | None = None
    sample: int | None = None
    line: int | None = None
    cause: str | None = None


class CorruptError(Error):
    """An spmap file or dataset is damaged, cut short, or not the expected one."""

    __module__ = "spmap"


class FormatError(Error):
    """The input cannot be read: it is empty, foreign, malformed, too new or past a limit."""

    __module__ = "spmap"


class IndexTypeError(IndexError, TypeError):
    """An index of the wrong type, for which NumPy raises IndexError and a list TypeError."""


def make_error(
    kind: type[AnyError],
    cause: str,
    *,
    file: StrPath | None = None,
    field: str | None = None,
    sample: int | None = None,
    line: int | None = None,
    part: str | None = None,
) -> AnyError:
    """An exception to raise, whose message is like "a.spmap: field 'x': sample 3: the cause".

    `part` names any other part of the file in words, such as "column 'age'".
    """
    return _core.make_error(kind, cause, file, field, sample, line, part)


def with_parts(
    error: AnyError, *, file: StrPath | None = None, field: str | None = None
) -> AnyError:
    """Gives `error` the attributes, and leaves its message alone.

    It is for a sentence that names the field itself, and for what Python or NumPy has raised.
    """
    cause = error.strerror if isinstance(error, OSError) else None
    if isinstance(error, KeyError):  # Its str() is in quotes.
        cause = error.args[0]
    path = None if file is None else os.fsdecode(file)
    vars(error).update(file=path, field=field, sample=None, line=None, cause=cause or str(error))
    return error


def warn_of_left_out(target: str, phrases: list[str], stacklevel: int = 2) -> None:
    """Does nothing without phrases. `stacklevel` is as the caller would give it to `warn`."""
    if phrases:
        warnings.warn(f"{target} leaves out {'; '.join(phrases)}", stacklevel=stacklevel + 1)
