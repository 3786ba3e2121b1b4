"""The thread and the connections behind remote data: when they end, and what a child gets."""

import inspect
import subprocess
import sys
import textwrap
import threading

import pytest

import spmap
from remote import descriptors
from remote.studies import write_study

START = f"""
{inspect.getsource(descriptors)}
import atexit, os, sys, threading, time
import spmap
url = sys.argv[1]

def await_no_threads():
    for thread in threading.enumerate()[1:]:
        thread.join()

def sockets():
    return len(open_files("socket:"))
"""
on_both = pytest.mark.parametrize(
    "place", ["site", pytest.param("bucket", marks=pytest.mark.long)], indirect=True
)


def output_of(script, url):
    """Any warning or noise fails the test. So does a wait for the store's time limit."""
    code = f"{START}os.environ['SPMAP_STORE_TIMEOUT'] = '1000'\n{textwrap.dedent(script)}"
    command = [sys.executable, "-Wdefault::ResourceWarning", "-c", code, url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout.split()


@on_both
def test_threads_and_connections_end_with_the_last_user(place, tmp_path):
    script = """
        import gc
        gc.disable()
        before = sockets()
        data = spmap.open(url, cache_size=0)
        x = data["x"]
        data.close()
        print(x.dense().shape[0], threading.active_count() > 1)
        del x
        await_no_threads()
        for wrong in url + "-none", url + "-*":
            try:
                spmap.open(wrong)
            except OSError:
                pass
        print(len(spmap.load(url)))
        await_no_threads()
        gc.collect()
        print(sockets() - before)
    """
    url = place.upload(write_study(tmp_path / "a.spmap"))
    assert output_of(script, url) == ["240", "True", "6", "0"]


@on_both
def test_a_child_that_exits_leaves_its_parents_connections_alone(place, tmp_path):
    script = """
        atexit.register(lambda: print(data["id"][-1], flush=True))
        data = spmap.open(url, cache_size=0)
        expected = data["x"].dense()
        for generation in range(2):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                break
        assert (data["x"].dense() == expected).all()
    """
    assert output_of(script, place.upload(write_study(tmp_path / "a.spmap"))) == ["239"] * 3


def test_a_stalled_blocking_file_system_does_not_hold_up_the_exit(tmp_path):
    script = """
        import fsspec
        stalled = threading.Event()

        class Stalling(fsspec.AbstractFileSystem):
            def cat_file(self, path, start, end):
                stalled.set()
                time.sleep(1000)

        fsspec.register_implementation("stalling", Stalling)
        threading.Thread(target=spmap.open, args=[url], daemon=True).start()
        print(stalled.wait())
    """
    assert output_of(script, "stalling://a.spmap") == ["True"]


def test_datasets_share_their_thread_and_connections(site, tmp_path):
    url = site.upload(write_study(tmp_path / "a.spmap"))
    earlier = set(threading.enumerate())
    parts = [spmap.open(url) for _ in range(30)]
    names = [thread.name for thread in set(threading.enumerate()) - earlier]
    assert sum("spmap" in name for name in names) < 5
    assert sum("process_request" in name for name in names) < len(parts)


def test_the_next_call_finds_the_s3_client_but_a_forked_child_does_not(bucket, tmp_path):
    script = """
        import aiobotocore.session
        made, create = [], aiobotocore.session.AioSession.create_client
        def counted(*arguments, **options):
            made.append(1)
            return create(*arguments, **options)
        aiobotocore.session.AioSession.create_client = counted
        for _ in range(3):
            spmap.open(url)
            time.sleep(0.1)
        print(len(made), flush=True)
        if os.fork() == 0:
            spmap.open(url)
            print(len(made), flush=True)
            os._exit(0)
        os.wait()
    """
    url = bucket.upload(write_study(tmp_path / "a.spmap"))
    assert output_of(script, url) == ["1", "2"]
