import os

import pytest


def pytest_collection_modifyitems(items):
    if os.environ.get("SPMAP_LONG_TESTS") == "1":
        return
    for item in items:
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.skip(reason="set SPMAP_LONG_TESTS=1 to run it"))
