"""Fork, Ctrl-C and exit while requests are under way."""

import signal

import pytest

from remote.epochs import on_site_and_in_long_runs_on_bucket, output_of, start_script

FORKS = """
options = {"threads": int(sys.argv[2])}
data = spmap.open(url, cache_size=sys.argv[3])
steps, numbers, children = iter(blocks(data, **options)), [], []
for _ in range(2):
    numbers += check_batch(next(steps))
    children.append(os.fork())
    if children[-1] == 0:
        signal.alarm(100)
        assert sorted(numbers + check_batches(steps)) == list(range(SAMPLES))
        check_batch(spmap.open(url, cache_size=0)[[5]])
        sys.exit()
assert sorted(numbers + check_batches(steps)) == list(range(SAMPLES))
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
"""


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize(
    ("threads", "cache_size"),
    [
        (2, "1GB"),
        pytest.param(0, "0", marks=pytest.mark.long),
        pytest.param(0, "1GB", marks=pytest.mark.long),
        pytest.param(2, "0", marks=pytest.mark.long),
    ],
)
def test_parent_and_children_each_finish_an_epoch_after_fork(place, originals, threads, cache_size):
    url = place.upload(originals("directory"))
    place.proxy.delay_s = 0.02
    assert output_of(start_script(FORKS, url, threads, cache_size)) == ""


WAITS = {
    "open": "spmap.open(url)",
    "indexing": "data[[0, 3000]]",
    "epoch": "check_epoch(data)",
    "epoch with threads": "check_epoch(data, threads=2)",
    "full shuffle": "check_batches(data.batches(250, shuffle=True, threads=1))",
    "load": "spmap.load(url)",
    "verify": "data.verify()",
    "statistics": "data['x'].column_stats()",
}
INTERRUPTED = """
data = spmap.open(url)
for wait in sys.argv[2:]:
    print("ready", flush=True)
    input()
    try:
        eval(f"lambda: {wait}")()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
print("ready", flush=True)
input()
check_epoch(data)
"""


def next_line(process):
    return process.stdout.readline().strip() or output_of(process)


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize("kind", ["file", pytest.param("directory", marks=pytest.mark.long)])
def test_ctrl_c_ends_each_wait_and_the_data_can_still_be_read(place, originals, kind, monkeypatch):
    # Only the interruption can end a wait.
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1000")
    reader = start_script(INTERRUPTED, place.upload(originals(kind)), *WAITS.values())
    for name in WAITS:
        assert next_line(reader) == "ready"
        place.proxy.forget()
        place.proxy.inject("stall")
        print(file=reader.stdin, flush=True)
        place.proxy.await_fault()
        reader.send_signal(signal.SIGINT)
        assert next_line(reader) == "interrupted", name
    assert next_line(reader) == "ready"
    place.proxy.heal()
    print(file=reader.stdin, flush=True)
    assert output_of(reader) == ""


@on_site_and_in_long_runs_on_bucket
@pytest.mark.parametrize("ending", ["Ctrl-C", "end of the script"])
def test_a_process_ends_though_its_threads_wait_for_the_store(
    place, originals, ending, monkeypatch
):
    monkeypatch.setenv("SPMAP_STORE_TIMEOUT", "1000")
    script = """
steps = iter(blocks(spmap.open(url, cache_size=0), threads=2))
next(steps)
print("ready", flush=True)
input()
for _ in range(int(sys.argv[2])):
    next(steps)
"""
    url = place.upload(originals(), "data.spmap")
    place.proxy.delay_s = 0.02
    reader = start_script(script, url, 20 if ending == "Ctrl-C" else 0)
    assert next_line(reader) == "ready"
    place.proxy.inject("stall")
    print(file=reader.stdin, flush=True)
    if ending == "Ctrl-C":
        place.proxy.await_fault()
        reader.send_signal(signal.SIGINT)
        assert output_of(reader, -signal.SIGINT).endswith("KeyboardInterrupt\n")
    else:
        assert output_of(reader) == ""
