"""Imports, signals, threads, fork and exit, each in a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(data, path):
    """Runs code with `data` open, and returns what it prints. It must exit cleanly."""

    def run_code(code):
        prelude = "import os, signal, sys, threading, spmap\ndata = spmap.open('data.spmap')\n"
        result = subprocess.run(
            [sys.executable, "-W", "ignore", "-c", prelude + textwrap.dedent(code)],
            cwd=path.parent,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run_code


def test_importing_imports_no_framework(run):
    code = """
        data[:9]["x"].to_dense()
        heavy = {"dask", "h5py", "jax", "keras", "pyarrow", "scipy", "tensorflow", "torch"}
        print(heavy & sys.modules.keys())
    """
    assert run(code) == "set()"


def test_bfloat16_is_float32_without_ml_dtypes(run):
    code = """
        sys.modules["ml_dtypes"] = None
        schema = {"x": spmap.FieldSchema("dense", (), "bfloat16")}
        with spmap.Writer("half.spmap", schema=schema) as writer:
            writer.append(1.001)
        print(repr(spmap.load("half.spmap")), spmap.open("half.spmap")["x"].dtype)
    """
    assert run(code) == "array([1.], dtype=float32) float32"


@pytest.mark.parametrize(
    "endless", ["huge['x'].sum()", "collections.deque(huge.batches(1, shuffle=True), 0)"]
)
def test_long_calls_release_the_gil_and_answer_ctrl_c(run, endless):
    # The timer's thread sends the signal, which it can do only while the GIL is released.
    code = f"""
        import collections, numpy, scipy.sparse
        spmap.save("big.spmap", spmap.sparse(numpy.ones((1_000_000, 4), "f4")), sync=False)
        huge = spmap.concatenate([spmap.open("big.spmap")] * 100_000)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            {endless}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(code) == "interrupted"


def test_io_direct_opens_the_file_past_the_page_cache(run, path):
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except OSError:
        pytest.skip("O_DIRECT is refused")
    if subprocess.check_output(["stat", "-fc%T", path]).strip() == b"tmpfs":
        pytest.skip("tmpfs is read through the page cache")
    code = """
        import contextlib, fcntl, pickle

        def direct_descriptors():
            count = 0
            for descriptor in map(int, os.listdir("/proc/self/fd")):
                with contextlib.suppress(OSError):
                    count += bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DIRECT)
            return count

        opened = []
        for io in ("mmap", "pread", "direct"):
            opened.append(spmap.open("data.spmap", io=io))
            print(direct_descriptors())
        opened.append(pickle.loads(pickle.dumps(opened[-1])))
        opened[-1][0]
        print(direct_descriptors())
    """
    assert run(code).split() == ["0", "0", "1", "2"]


def test_direct_reads_in_flight_survive_ctrl_c_fork_and_exit(run):
    code = """
        import numpy
        spmap.save("big.spmap", numpy.arange(2_000_000).reshape(-1, 100), sync=False)
        big = spmap.open("big.spmap", io="direct")

        def check(batches):
            for batch in batches:
                assert (batch["x"][:, 0] == 100 * batch["number"]).all()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for shuffle in (True, "blocks"):
            loader = big.batches(256, shuffle=shuffle, threads=2, sample_numbers="number")
            try:
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                while True:
                    check(loader)
            except KeyboardInterrupt:
                print("interrupted")
            batches = iter(loader)
            next(batches)
            sys.stdout.flush()
            if os.fork() == 0:
                check(batches)
                os._exit(0)
            assert os.wait()[1] == 0
            check(batches)
        next(batches := iter(big.batches(256, shuffle=True)))
    """
    assert run(code).split() == ["interrupted"] * 2


def test_exit_with_live_iterators_writers_and_daemon_threads(run, path):
    code = """
        batches = iter(spmap.restore(open("data.spmap", "rb").read()).batches(1, threads=2))
        next(batches)
        writer = spmap.Writer("unfinished.spmap")
        started = threading.Barrier(4)

        def repeat(call):
            call()
            started.wait()
            while True:
                call()

        calls = [
            lambda: data["x"][:9].to_scipy(),
            lambda: list(data.batches(9, threads=1)),
            lambda: writer.append([1, 2]),
        ]
        for call in calls:
            threading.Thread(target=repeat, args=(call,), daemon=True).start()
        started.wait()
        print("done")
    """
    assert run(code) == "done"
    assert not path.with_name("unfinished.spmap").exists()


def test_a_forked_child_goes_on_with_an_iterator_and_leaves_the_writer_alone(run):
    code = """
        batches = iter(data.batches(10, shuffle=True, threads=2))
        seen = next(batches)["y"].tolist()
        writer = spmap.Writer("parent.spmap")
        writer.append(1)
        child = os.fork()
        seen += [number for batch in batches for number in batch["y"]]
        assert sorted(seen) == list(range(100))
        if child == 0:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        writer.append(2)
        writer.close()
        print(spmap.load("parent.spmap"))
    """
    assert run(code) == "[1 2]"
