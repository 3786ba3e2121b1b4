"""The files that this process has open, also those without a name."""

import contextlib
import os


def open_files(prefix):
    """The status of each one whose path starts with `prefix`."""
    found = []
    for number in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{number}"
        # The threads of the proxy and the clients close their sockets at any time.
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link).startswith(prefix):
                found.append(os.stat(link))
    return found
