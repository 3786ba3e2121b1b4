"""The `spmap` command: that of the C++ build, with URLs and the formats that need Python."""

import os
import re
import signal
import sys
from collections.abc import Iterator

from .. import _core
from .._remote import Places, is_url

# Their values are text, which may look like a URL and must stay as it is.
_TEXT_FLAGS = {
    *("--align-on", "--attrs", "--drop", "--drop-column-data", "--drop-columns", "--feature-type"),
    *("--id-column", "--indices", "--keep", "--label", "--matrix", "--source-field", "--values"),
}
# FILE:FIELD, after a query. The colons of a time in a query have digits after them.
_FIELD_AFTER_QUERY = re.compile(r"(.*\?.*)(:[^\d:&=][^:&=]*)")


def main() -> int:
    # Python's own handling would hold Ctrl-C back.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A conversion reads its input once, so a cache would only fill the disk.
    places = Places(cache_size=0) if sys.argv[1:2] == ["convert"] else Places()
    try:
        arguments = [os.fsencode(argument) for argument in _without_secrets(sys.argv[1:], places)]
        with places:
            return _core.run_command(arguments)
    except (ImportError, OSError, ValueError) as error:
        print(f"spmap: {error}", file=sys.stderr)
        return 1


def _without_secrets(arguments: list[str], places: Places) -> Iterator[str]:
    """The arguments with names for their URLs, also for those that a usage error would quote."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        flag, equals, value = argument.partition("=")
        if not (equals and flag.startswith("--")):
            flag, equals, value = previous, "", argument
        named = value if flag in _TEXT_FLAGS else _named(value, flag == "--field", places)
        yield f"{flag}={named}" if equals else named


def _named(value: str, may_choose_field: bool, places: Places) -> str:
    """`value` may be a URL, or NAME=URL."""
    name, equals, url = ("", "", value) if is_url(value) else value.partition("=")
    if not is_url(url):
        return value
    chosen = _FIELD_AFTER_QUERY.fullmatch(url) if may_choose_field else None
    url, field = chosen.groups() if chosen else (url, "")
    return f"{name}{equals}{places.name(url)}{field}"


if __name__ == "__main__":
    sys.exit(main())
