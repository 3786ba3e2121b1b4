"""Each framework on data at a URL, in a process of its own, since they do not mix."""

import os
import subprocess
import sys
import textwrap

import pytest

from remote.servers import SECRETS
from remote.studies import write_study

pytestmark = pytest.mark.long

START = """
import os, pathlib, sys, time
import numpy as np
import spmap
url, path = sys.argv[1:]
options = {"key": os.environ["KEY"], "secret": os.environ["SECRET"]}
def remote():
    return spmap.open(url, storage_options=options, cache_size=0)
local = spmap.open(path)
"""


@pytest.fixture
def run(bucket, tmp_path):
    """Runs a script that has `remote()` and `local`. It must print and keep no secret."""
    path = write_study(tmp_path / "study", shard_size="80kB")
    url, kept = bucket.upload(path), tmp_path / "kept"
    kept.mkdir()

    def run_script(script, **variables):
        body = textwrap.indent(textwrap.dedent(script), "    ")
        (file := tmp_path / "script.py").write_text(f"{START}if __name__ == '__main__':{body}")
        environment = os.environ | variables | {"SPMAP_STORE_TIMEOUT": "1000"}
        environment["KEY"] = environment.pop("AWS_ACCESS_KEY_ID")
        environment["SECRET"] = environment.pop("AWS_SECRET_ACCESS_KEY")
        environment["NO_GCE_CHECK"] = "true"
        command = [sys.executable, file, url, path]
        result = subprocess.run(
            command, capture_output=True, env=environment, cwd=kept, timeout=170
        )
        assert result.returncode == 0, result.stderr.decode()
        files = [each.read_bytes() for each in kept.rglob("*") if each.is_file()]
        for content in result.stdout, result.stderr, *files:
            assert not any(secret.encode() in content for secret in SECRETS)
        return files

    return run_script


def test_data_loader_workers_and_lightning(run):
    script = """
        import lightning, torch
        from torch.utils.data import DataLoader

        def ids(data, **workers):
            batches = data.to_torch(32, x="x", y="id", shuffle="blocks", run_samples=8)
            return [y.tolist() for _, y in DataLoader(batches, batch_size=None, **workers)]

        data = remote()
        assert ids(data) == ids(local)
        for method in "fork", "spawn":
            assert ids(data, num_workers=2, multiprocessing_context=method) == ids(local)

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(300, 1)

            def training_step(self, batch):
                return (self.layer(batch[0])[:, 0] - batch[1]).square().mean()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 1e-4)

        def fit(data, steps, **resume):
            torch.manual_seed(0)
            trainer = lightning.Trainer(max_steps=steps, logger=False, enable_checkpointing=False)
            batches = data.to_torch(32, x="x", y="y", dense=True, shuffle=True)
            trainer.fit(model := Model(), batches, **resume)
            trainer.save_checkpoint(f"{steps}.ckpt")
            return model.layer.weight

        fit(data, 3)
        assert torch.equal(fit(remote(), 11, ckpt_path="3.ckpt"), fit(local, 11))
    """
    assert len(run(script)) == 2


def test_tensorflow_and_keras(run, bucket):
    script = """
        import keras, tensorflow as tf

        def pipeline(data):
            return data.to_tensorflow(32, x="x", y="id", shuffle=True, threads=2)

        expected = [y.numpy().tolist() for _, y in pipeline(local)]
        batches = iter(pipeline(remote()))
        assert next(batches)[1].numpy().tolist() == expected[0]
        saved = tf.train.Checkpoint(batches=batches).save("checkpoint")
        batches = iter(pipeline(remote()))
        tf.train.Checkpoint(batches=batches).restore(saved)
        assert [y.numpy().tolist() for _, y in batches] == expected[1:]

        def fit(data):
            keras.utils.set_random_seed(0)
            model = keras.Sequential([keras.layers.Dense(1)])
            model.compile("sgd", "mae")
            model.fit(data.to_keras(32, x="x", y="y", shuffle=True), epochs=2, verbose=0)
            return model.get_weights()[0]

        np.testing.assert_array_equal(fit(remote()), fit(local))

        import fsspec, threading
        is_waiting = threading.Event()

        class Slow(fsspec.AbstractFileSystem):
            def cat_file(self, name, start, end):
                if not name.endswith("MANIFEST"):
                    is_waiting.set()
                    time.sleep(self.storage_options["pause_s"])
                return pathlib.Path(path, name.partition("/")[2]).read_bytes()[start:end]

        def waiting_iterator(pause_s):
            data = spmap.open("slow://slow", storage_options={"pause_s": pause_s}, cache_size=0)
            first = local.subset(slice(32)).to_tensorflow(32, x="x")
            rest = data.to_tensorflow(32, x="x")
            is_waiting.clear()
            next(batches := iter(first.concatenate(rest).prefetch(2)))
            is_waiting.wait()
            return batches

        fsspec.register_implementation("slow", Slow)
        waiting_iterator(0.3)  # TensorFlow destroys it here, and waits for its read.
        left_at_exit = waiting_iterator(1000)
    """
    assert run(script, KERAS_BACKEND="tensorflow")


def test_xgboost(run):
    script = """
        import xgboost

        def predictions(data):
            matrix = xgboost.QuantileDMatrix(data.to_xgboost(100, x="x", y="y", threads=2))
            return xgboost.train({"nthread": 1}, matrix, 3).predict(matrix)

        np.testing.assert_array_equal(predictions(remote()), predictions(local))
    """
    run(script)


def test_dask_on_threads_and_on_a_cluster(run):
    script = """
        from distributed import Client, LocalCluster

        lazy = spmap.dask.load(
            url, chunks=50, chunk_type="csr", storage_options=options, cache_size=0
        )
        print(lazy, lazy.name, list(lazy.dask))
        expected = local["x"].dense()
        np.testing.assert_array_equal(lazy.compute(scheduler="threads").toarray(), expected)
        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=2,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address=None,
            ) as cluster,
            Client(cluster),
        ):
            np.testing.assert_array_equal(lazy.compute().toarray(), expected)
            cells = remote().to_anndata(lazy=True)
            np.testing.assert_array_equal(cells.X.compute().toarray(), expected)
    """
    run(script)
