"""What each release saved still resumes, and the examples of release 1 still run."""

import re

import numpy as np

import spmap
from first_examples import SOURCE, figures_in, long_while_current, printed_by
from framework_support import free_ports, run_on_loopback
from saved_work import check_case, each_case

# It sets the variables that torchrun would, which spares an import of PyTorch. It skips Python's
# exit, in which a thread of Gloo that the example's model keeps alive may abort the process.
AS_RANK = """
import os, runpy, sys
_, rank, ranks, port, *sys.argv = sys.argv
os.environ.update(RANK=rank, WORLD_SIZE=ranks, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
variables = runpy.run_path(sys.argv[0], run_name="__main__")
sys.stdout.flush()
os._exit(0)
"""


@each_case(needs="torch")
def test_saved_work_resumes(case, tmp_path):
    check_case(case, tmp_path)


@long_while_current("torch_train.py")
def test_torch_train(tmp_path):
    output = printed_by("torch_train.py", tmp_path, "--samples", 1500, "--features", 40)
    accuracies = figures_in(output)
    assert list(accuracies) == ["csr", "coo", "dense", "bag"]
    assert min(accuracies.values()) > 0.9


def test_torchrun_train_resumes_on_another_number_of_ranks(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random((1001, 20)) * (rng.random((1001, 20)) < 0.3)
    y = x[:, :10].sum(axis=1) > x[:, 10:].sum(axis=1)
    spmap.save(tmp_path / "train.spmap", {"x": spmap.sparse(x), "y": y}, sync=False)

    def train(ranks, epochs):
        script = [SOURCE / "examples/torchrun_train.py", "train.spmap", "--checkpoint-steps", 10]
        rest = [ranks, *free_ports(1), *script, "--epochs", epochs]
        outputs = run_on_loopback(
            tmp_path, *(["-c", AS_RANK, rank, *rest] for rank in range(ranks))
        )
        return np.array(
            re.findall(r"epoch (\d+): (\d+) samples, accuracy (\S+)", outputs[0]), float
        )

    assert train(ranks=2, epochs=2)[:, :2].tolist() == [[0, 1001], [1, 1001]]
    resumed = train(ranks=1, epochs=3)
    assert resumed[:, :2].tolist() == [[1, 1001 - 10 * 2 * 32], [2, 1001]]
    assert resumed[-1, 2] > 0.85
