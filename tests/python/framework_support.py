"""Data and runners that the tests of every framework share."""

import contextlib
import os
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import spmap

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = 103
VALUE_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


def make_mixed(path, samples=SAMPLES):
    """A file with every kind of field, and what it holds. `id` numbers the samples."""
    rng = np.random.default_rng(0)

    def mostly_zeros(*shape):
        values = rng.integers(1, 10, (samples, *shape)) * (rng.random((samples, *shape)) < 0.2)
        values[5::10] = 0
        return values.astype(np.float32)

    held = SimpleNamespace(
        path=path,
        x=mostly_zeros(12),
        image=mostly_zeros(3, 4, 5),
        id=np.arange(samples),
        weight=rng.random(samples, dtype=np.float32),
        tokens=[np.arange(row % 4) + row for row in range(samples)],
        name=[f"é{row}\0" * (row % 3) for row in range(samples)],
    )
    fields = {"x": spmap.sparse(held.x), "image": spmap.sparse(held.image), "id": held.id}
    fields |= {"weight": held.weight, "tokens": spmap.ragged(held.tokens), "name": held.name}
    spmap.save(path, fields, sync=False)
    held.data = spmap.open(path)
    return held


#: Options for the data of make_labelled, by which an epoch has another length or short batches.
SAMPLERS = {
    "weights": {"weights": "weight", "samples_per_epoch": 47},
    "array": {"weights": np.arange(SAMPLES) % 3, "samples_per_epoch": 150},
    "balance": {"balance": "label"},
    "within": {"within": "site"},
    "balance_within": {"balance": "label", "within": "site", "samples_per_epoch": 47},
}


def make_labelled(path):
    """A file with rare labels and sites of unequal sizes, and what it holds."""
    rng, ids = np.random.default_rng(0), np.arange(SAMPLES)
    held = SimpleNamespace(
        x=(rng.integers(1, 10, (SAMPLES, 12)) * (rng.random((SAMPLES, 12)) < 0.4)).astype("f4"),
        id=ids,
        weight=(ids % 4).astype(np.float32),
        label=(ids % 10 == 0).astype(np.int64) + (ids % 50 == 0),
        site=["ab" if row % 2 else "c" if row % 7 else "" for row in ids],
    )
    columns = {"x": spmap.sparse(held.x)}
    spmap.save(path, vars(held) | columns, sync=False)
    held.data = spmap.open(path)
    return held


def make_view(folder):
    """Two studies with other genes, joined and transformed, and the `x` that this should give."""
    rng = np.random.default_rng(0)
    counts = np.zeros((SAMPLES, 6), np.int32)
    studies = {}
    for name, rows, genes in (("a", range(90), [0, 1, 2, 3]), ("b", range(90, SAMPLES), [5, 2, 4])):
        own = rng.integers(0, 4, (len(rows), len(genes)), dtype=np.int32)
        counts[np.ix_(rows, genes)] = own
        path, names = folder / f"{name}.spmap", {"x": [f"g{gene}" for gene in genes]}
        spmap.save(path, {"x": spmap.sparse(own)}, column_names=names, sync=False)
        studies[name] = spmap.open(path)
    both = spmap.concatenate(studies, align="union", source_field="study")
    x = both["x"].normalize(total=100).log1p().select_columns(["g4", "g0", "g2"])
    normalized = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    data = both.assign(x=x, id=np.arange(SAMPLES))
    return SimpleNamespace(data=data, x=np.log1p(normalized)[:, [4, 0, 2]])


#: Options for the data of make_view.
BY_STUDY = {"shuffle": True, "balance": "study", "within": "study", "samples_per_epoch": 200}


def check_view_epoch(view, batches, epoch=0):
    """Checks an epoch of (dense x, id) in batches of 10, with the options BY_STUDY."""
    seen = [(np.asarray(x), np.asarray(ids)) for x, ids in batches]
    assert [ids.tolist() for _, ids in seen] == order_of(view.data, 10, epoch=epoch, **BY_STUDY)
    assert {(ids >= 90).sum() for _, ids in seen} == {0, 10}
    for x, ids in seen:
        assert x.dtype == np.float32
        np.testing.assert_allclose(x, view.x[ids], rtol=1e-5)


def extreme_values(name):
    """A 3 x 4 matrix of this type, with zeros and the values that a careless cast would change."""
    import ml_dtypes

    dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    matrix = np.zeros((3, 4), dtype)
    if dtype.kind == "b":
        edges = [True] * 3
    elif dtype.kind in "iu":
        edges = [np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1), 1]
    else:
        limits = ml_dtypes.finfo(dtype)
        edges = [limits.min, limits.tiny, 1 + 2j if dtype.kind == "c" else np.inf]
    matrix[[0, 0, 2], [1, 3, 0]] = np.array(edges, dtype)
    return matrix


def make_damaged(path):
    """A dense field with one piece for each sample, of which that of sample 10 is damaged."""
    values = np.repeat(np.arange(1000, 1040, dtype=np.int32), 1024).reshape(40, 1024)
    content = bytearray(spmap.serialize(values))
    content[content.index(values[10].tobytes()) + 7] ^= 1
    path.write_bytes(content)
    return spmap.open(path)


def order_of(data, batch_size, **options):
    """The samples in each batch of the plain loader, which every adapter must follow."""
    samplers = [options.get(option) for option in ("weights", "balance", "within")]
    data = data.select(dict.fromkeys(["id", *(each for each in samplers if isinstance(each, str))]))
    return [batch["id"].tolist() for batch in data.batches(batch_size, **options)]


def check_padded(batch, samples, pad, *, sparse):
    """Checks a PaddedBatch of any framework against dense samples, or a list of ragged ones."""
    assert type(batch) is spmap.PaddedBatch
    kept = [each[each != 0] for each in map(np.asarray, samples)] if sparse else samples

    def filled(rows):
        return np.stack(
            [np.concatenate([r, np.zeros((pad, *r.shape[1:]), r.dtype)])[:pad] for r in rows]
        )

    np.testing.assert_array_equal(np.asarray(batch.values), filled(kept), strict=True)
    lengths = np.array([len(each) for each in kept], np.int32)
    np.testing.assert_array_equal(np.asarray(batch.lengths), lengths, strict=True)
    if sparse:
        indices = filled(np.flatnonzero(each).astype(np.int32) for each in samples)
        np.testing.assert_array_equal(np.asarray(batch.indices), indices, strict=True)
    else:
        assert batch.indices is None


#: Long enough for every sample of make_mixed.
PAD = {"x": 12, "image": 30, "tokens": 3, "name": 13}


def check_mixed_padded(mixed, batch):
    """Checks a dict with `id` and the fields of PAD."""
    rows = np.asarray(batch["id"])
    check_padded(batch["x"], mixed.x[rows], PAD["x"], sparse=True)
    check_padded(batch["image"], mixed.image[rows], PAD["image"], sparse=True)
    check_padded(batch["tokens"], [mixed.tokens[row] for row in rows], PAD["tokens"], sparse=False)
    names = [np.frombuffer(mixed.name[row].encode(), np.uint8) for row in rows]
    check_padded(batch["name"], names, PAD["name"], sparse=False)


def joined(batches):
    return [row for batch in batches for row in batch]


def run_example(name, folder, *arguments):
    """Runs it in this process, which has paid for the imports, and returns its variables."""
    path = str(ROOT / "examples" / name)
    with contextlib.chdir(folder), mock.patch("sys.argv", [path, *map(str, arguments)]):
        return SimpleNamespace(**runpy.run_path(path, run_name="__main__"))


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def run_on_loopback(folder, *argument_lists):
    """Runs Python processes side by side under loopback_only.c, and returns their outputs."""
    library, log = folder / "loopback_only.so", folder / "network.log"
    source = Path(__file__).with_name("loopback_only.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    environment = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    environment |= {
        "PYTHONPATH": str(Path(spmap.__file__).parents[1]),
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}",
        "LOOPBACK_LOG": str(log),
        "GLOO_SOCKET_IFNAME": "lo",
        "GRPC_DNS_RESOLVER": "native",
        "NO_GCE_CHECK": "true",
    }
    outputs = [folder / f"output-{number}.txt" for number in range(len(argument_lists))]
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(_started(arguments, folder, environment, output))
            for arguments, output in zip(argument_lists, outputs, strict=True)
        ]
        statuses = [process.wait(timeout=600) for process in processes]
    texts = [output.read_text() for output in outputs]
    assert not any(statuses), "\n".join(texts)

    calls = {tuple(line.split()) for line in log.read_text().splitlines()}
    assert {"bind", "connect"} <= {call for call, _ in calls}
    assert {host for _, host in calls} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1", "localhost"}
    return texts


@contextlib.contextmanager
def _started(arguments, folder, environment, output):
    with output.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=environment,
            stdout=file,
            stderr=subprocess.STDOUT,
        )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGTERM)  # torchrun passes it on to its workers.
        process.wait()


def check_distributed_run(data, reports):
    """Checks two ranks that resumed epoch 0 after 24 samples, ran epoch 1, and began epoch 2."""
    orders = [joined(order_of(data, 8, shuffle=True, epoch=epoch)) for epoch in range(3)]
    first, second = (report["epochs"] for report in reports)
    assert [len(steps) for steps in first] == [len(steps) for steps in second] == [5, 7, 3]
    assert all(batch for steps in first + second for batch in steps)
    assert sorted(joined(first[0] + second[0])) == sorted(orders[0][24:])
    assert sorted(joined(first[1] + second[1])) == list(range(SAMPLES))
    assert sorted(joined(first[2] + second[2])) == sorted(orders[2][:48])
    assert reports[0]["weights"] == reports[1]["weights"]
    assert any(reports[0]["weights"])
    return sorted(orders[2][48:])
