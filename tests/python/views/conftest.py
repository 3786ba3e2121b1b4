import itertools

import pytest

import spmap


@pytest.fixture
def stored(tmp_path):
    """Saves its arguments to a new file, and opens that."""
    paths = (tmp_path / f"part{number}.spmap" for number in itertools.count())

    def save_and_open(fields, **options):
        spmap.save(path := next(paths), fields, sync=False, **options)
        return spmap.open(path)

    return save_and_open
