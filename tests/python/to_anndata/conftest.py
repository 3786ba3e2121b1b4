import itertools
import warnings

import anndata
import pytest

import spmap


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: anndata's test helpers name it when they are imported")


@pytest.fixture
def stored(tmp_path):
    """Saves into a new file, and opens it."""
    numbers = itertools.count()

    def run(data, **options):
        path = tmp_path / f"stored-{next(numbers)}.spmap"
        spmap.save(path, data, sync=False, **options)
        return spmap.open(path)

    return run


@pytest.fixture(params=["memory", "lazy", "h5ad"])
def hand_back(request, tmp_path):
    """Each way to an AnnData, which it gives in memory. `left_out` is what the last call named."""

    def run(data):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if request.param == "h5ad":
                target = tmp_path / "out.h5ad"
                spmap.convert(data, target, memory="1MB", force=True, sync=False)
                result = anndata.read_h5ad(target)
            else:
                result = data.to_anndata(lazy=request.param == "lazy").to_memory()
        messages = (str(each.message) for each in caught)
        run.left_out = "".join(text.partition(" leaves out ")[2] for text in messages)
        return result

    run.way = request.param
    return run
