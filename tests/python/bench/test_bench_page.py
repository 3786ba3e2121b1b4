"""From measurements to the marked sections of docs/benchmarks.md and the README."""

import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse

import spmap
from manual import ROOT

sys.path.insert(0, str(ROOT / "bench" / "python"))

import file_rows
import headline
import losses
import main
import page
import store_rows
import view_rows
import workloads
from results import Recorder, Results
from stores import STORES

MARKED = re.compile(r"<!-- bench/run: (.*?) -->\n(.*?)<!-- bench/run: end of \1 -->", re.DOTALL)


class Project:
    """A copy of the pages in which each section says "old", and a folder of matrices."""

    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch = root, monkeypatch
        for folder in ("docs", "matrices"):
            (root / folder).mkdir()
        emptied = r"<!-- bench/run: \1 -->\nold\n<!-- bench/run: end of \1 -->"
        for name in (page.PAGE, page.README):
            (root / name).write_text(MARKED.sub(emptied, (ROOT / name).read_text()))
        self.counts = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.2, (60, 30)))
        scipy.sparse.save_npz(root / "matrices" / "cells_counts.npz", self.counts)
        monkeypatch.setattr(workloads, "ENTRIES", 4000)

    def measure(self, *rows):
        for row in rows:
            options = {
                "--matrices": self.root / "matrices",
                "--data": self.root / "data",
                "--rows": row,
                "--results": self.root / "results" / f"{row}.jsonl",
            }
            words = [str(word) for option in options.items() for word in option]
            self.monkeypatch.setattr(sys, "argv", ["main.py", *words])
            main.main()

    @contextmanager
    def recording(self, row, entries=4000):
        recorder = Recorder(self.root / "results" / f"{row}.jsonl")
        recorder.add("machine", "", text="a laptop", entries=entries)
        yield recorder.add
        recorder.finish()

    def fail(self, *rows):
        for row in rows:
            Recorder(self.root / "results" / f"{row}.jsonl")

    def publish(self):
        return page.publish(Results(self.root / "results"), self.root)

    def text(self):
        return (self.root / page.PAGE).read_text() + (self.root / page.README).read_text()

    def sections(self):
        return {name: text.strip() for name, text in MARKED.findall(self.text())}


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


def test_the_pages_mark_exactly_the_sections_that_are_rendered(project):
    assert sorted(project.sections()) == sorted(section.name for section in page.SECTIONS)


def test_a_row_rewrites_its_own_sections_and_no_prose(project):
    before = project.text()
    project.measure("U")
    assert project.publish() == []
    sections = project.sections()
    assert {name for name in sections if sections[name] != "old"} == {"machine", "sizes"}
    assert MARKED.sub("", project.text()) == MARKED.sub("", before)
    size = len(spmap.serialize(project.counts, encoding="packed")) / project.counts.nnz
    assert f"| `cells_counts` | {project.counts.nnz} | {size:.2f} |" in sections["sizes"]

    once = project.text()
    project.publish()
    assert project.text() == once


def test_a_ratio_is_the_speed_of_spmap_over_that_of_its_peer(project):
    seconds = {"scipy": 1e-6, "plain to_scipy": 4e-6, "packed to_scipy": 4e-7, "first": 1e-6}
    with project.recording("V") as add:
        add("batches", "mnist", **seconds)
    project.fail("columns", "U", "loading", "tensorflow", "large", "math")
    project.publish()
    sections = project.sections()
    assert "| spmap, plain | 250 k (0.25x) |" in sections["batches"]
    assert "| spmap, packed | 2.5 M (2.5x) |" in sections["batches"]
    first, later, plain = sections["headline"].splitlines()[2:5]
    assert first.endswith("| SciPy in RAM | 1.0 times as fast |")
    assert later.endswith("| SciPy in RAM | 2.5 times as fast |")
    assert plain.endswith("| SciPy in RAM | 0.25 times as fast |")
    assert "Measured on a laptop." in sections["headline"]


def test_only_the_cases_that_a_peer_won_are_listed_as_losses(project):
    (section,) = (section for section in page.SECTIONS if section.name == "losses")
    project.fail(*section.rows)
    with project.recording("U") as add:
        add("sizes", "larger", entries=10, spmap=50, scipy=40)
        add("sizes", "smaller", entries=10, spmap=30, scipy=40)
    with project.recording("math") as add:
        add("math", "text_tfidf", operation="`x @ vector`", spmap=2.0, scipy=1.0)
        add("math", "text_tfidf", operation="`column_stats`", spmap=1.0, scipy=2.0)
    project.publish()
    lines = project.sections()["losses"].split("\n\n")[0].splitlines()[2:]
    assert [line.split(" | ")[1:3] for line in lines] == [
        ["Compressed npz", "`larger` (0.80x)"],
        ["SciPy in RAM", "Text (0.50x)"],
    ]


def lose_everything(project):
    """Results for every published row, in which spmap costs twice what its peer does."""
    cells = "cells_counts"

    def costs(ours, theirs):
        return dict.fromkeys(ours, 2) | dict.fromkeys(theirs, 1)

    pair = costs(["spmap"], ["scipy"])
    with project.recording("U") as add:
        add("sizes", cells, entries=10, **pair)
        add("packed saves", cells, entries=10, **pair)
    with project.recording("J") as add:
        add("plain saves", cells, entries=10, **pair)
    with project.recording("V") as add:
        add("batches", cells, **costs(["plain to_scipy", "packed to_scipy", "first"], ["scipy"]))
    with project.recording("samplers") as add:
        add("samplers", cells, **costs(["weights", "balance", "within"], ["shuffle"]))
    with project.recording("loading") as add:
        peers = ["npz", "compressed npz", "memmap", "h5ad"]
        seconds = costs(["plain", "plain copy", "packed"], peers)
        add("loads", cells, entries=10, shape=(2, 9), **seconds)
        add("first batch", cells, **seconds)
    with project.recording("peers") as add:
        for name, store in STORES.items():
            cost = 2 if store.package == "spmap" else 1
            stored = {"size_bytes": cost, "bytes_per_entry": cost, "is_exact": True}
            rates = dict.fromkeys((32, 512), 1 / cost) if store.reads_rows else {}
            add("stores", cells, store=name, version="7.8.9", stored=stored, rows_per_second=rates)
    with project.recording("columns") as add:
        for choice, plain, packed in (("commonest, by rank", 2, 2), ("commonest, ascending", 5, 5)):
            case = {"count": 9, "choice": choice, "share": 0.5, "is_normalised": True}
            add("columns", cells, **case, plain=plain, packed=packed, scipy=1)
    with project.recording("math") as add:
        add("math", cells, operation="`x @ vector`", **pair)
    with project.recording("svds") as add:
        add("svds", cells, spmap={"s": 2, "bytes": 2}, scipy={"s": 1, "bytes": 1})
    with project.recording("tensorflow") as add:
        peers = [*losses.SPARSE_PIPELINES, *losses.DENSE_PIPELINES]
        seconds = costs(["spmap", "dense spmap"], peers)
        add("tf.data", "mnist", batch_size=512, samples=600, version="2", **seconds)
    with project.recording("exchange") as add:
        both = costs(["import", "export"], ["h5ad"])
        add("exchange", cells, kind="h5ad", library="anndata", entries=10, seconds=both, peak=both)
    with project.recording("update") as add:
        add("update bytes", cells, field="a label", written=2, own=1)
        add("update", cells, **costs(["directory", "file", "directory anew"], ["h5ad"]))
    with project.recording("large") as add:
        ours = ["write", "blocks direct", "blocks mapped", "full default", "full mapped"]
        for step, seconds in costs(ours, ["read", "read direct", "random reads"]).items():
            add("large", cells, step=step, seconds=seconds, samples=9, bytes=9, peak=1, memory=8)
    with project.recording("s3") as add:
        for workload in (cells, "mnist"):
            seconds = costs(["first", "second"], ["download", "local"])
            add("bucket", workload, layout="packed file", bytes=9, refetched=0, **seconds)
    with project.recording("ranks") as add:
        add("ranks", cells, most=2, share=1)


def test_every_section_and_loss_is_rendered_if_spmap_loses_everything(project):
    lose_everything(project)
    assert project.publish() == []
    sections = project.sections()
    assert "old" not in sections.values()
    assert "7.8.9" in sections["store rates"] and "7.8.9" in (project.root / page.CHART).read_text()
    assert "fetches 0 bytes" in sections["bucket"]

    lines = sections["headline"].split("\n\n")[0].splitlines()[2:]
    assert len(lines) == len(headline.LINES)
    assert all(re.search(r"\| (0\.50 times|50% as many|200%)", line) for line in lines)
    assert "repeated to 4 k entries" in sections["headline"]

    contests = list(losses.contests(Results(project.root / "results")))
    # Some stores are meant to be read whole, so they have no rates.
    whole = [name for name, store in STORES.items() if not store.reads_rows]
    assert [contest.peer for contest in contests if not contest.ratios] == whole
    lines = [line.strip("| ").split(" | ") for line in sections["losses"].splitlines()[2:]]
    assert len(lines) == len(contests) - len(whole)
    assert all(len(cells) == 4 and all(cells) for cells in lines)
    assert set(re.findall(r"\(([\d.]+)x\)", sections["losses"])) == {"0.50"}
    assert "Cells, packed file (0.50x); Digits, packed file (0.50x)" in sections["losses"]


def test_the_summaries_and_the_chart_say_which_rows_failed_or_were_skipped(project):
    lose_everything(project)
    project.publish()
    project.fail("math", "peers")
    with project.recording("tensorflow"):
        pass
    faults = project.publish()
    assert "'losses' lacks results of math,peers,tensorflow" in faults
    sections = project.sections()
    assert sections["losses"].endswith("did not measure `math`, `peers`, `tensorflow`.")
    assert sections["headline"].endswith("did not measure `math`, `tensorflow`.")
    assert (project.root / page.CHART).read_text() == page.NO_CHART


def test_a_row_that_fails_halfway_keeps_none_of_its_values(project, monkeypatch):
    answers = iter([True, False])
    monkeypatch.setattr(file_rows, "same_csr", lambda *_: next(answers))
    with pytest.raises(RuntimeError, match="both files hold the same"):
        project.measure("U")
    assert Results(project.root / "results").all("sizes") == []


def test_a_row_that_cannot_start_loses_its_earlier_results(project, monkeypatch):
    lose_everything(project)
    (project.root / "build.ninja").touch()
    folders = [f"--{name}={project.root}" for name in ("matrices", "build", "data")]
    monkeypatch.setattr(sys, "argv", ["run", *folders, "--publish", "--rows=U,large"])
    monkeypatch.setattr(subprocess, "call", lambda command: 1)
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(ROOT / "bench" / "run"), run_name="__main__")
    assert Results(project.root / "results").unmeasured == {"U", "large"}


def test_rows_of_different_sizes_are_not_rendered_together(project):
    lose_everything(project)
    with project.recording("ranks", entries=5000) as add:
        add("ranks", "cells_counts", most=2, share=1)
    (fault,) = project.publish()
    assert "--entries [4000, 5000]" in fault
    assert set(project.sections().values()) == {"old"}


def test_a_run_removes_the_files_that_a_killed_one_left(project):
    left = project.root / "data" / f"{main.SCRATCH_PREFIX}killed"
    left.mkdir(parents=True)
    (left / "larger-than-ram.spmap").touch()
    project.measure("U")
    assert list(left.parent.iterdir()) == []


def test_a_row_that_fails_leaves_no_earlier_figures_and_costs_no_others(project, monkeypatch):
    project.measure("U", "V")
    project.publish()
    monkeypatch.setattr(file_rows, "same_csr", lambda *_: False)
    with pytest.raises(RuntimeError, match="both files hold the same"):
        project.measure("U")
    assert project.publish() == ["'sizes' lacks results of U"]
    assert project.sections()["sizes"] == page.NOT_MEASURED.strip()
    assert "| spmap, packed |" in project.sections()["batches"]


def test_a_section_without_markers_is_named_and_the_page_stays_whole(project):
    path = project.root / page.PAGE
    path.write_text(path.read_text().replace("<!-- bench/run: end of sizes -->", ""))
    project.measure("U", "V")
    assert project.publish() == [f"{path} lacks the markers of 'sizes'"]
    assert "## The data" in path.read_text()
    assert "| spmap, packed |" in project.sections()["batches"]


def test_the_rows_that_need_no_framework_or_server_fill_their_sections(project, monkeypatch):
    monkeypatch.setattr(view_rows, "CHOSEN_COLUMNS", 10)
    monkeypatch.setattr(store_rows, "run_in_new_process", store_rows.run_task)
    rows = ("U", "V", "J", "loading", "columns", "samplers", "math", "update", "exchange")
    project.measure(*rows)
    assert project.publish() == []
    kept = {name for name, text in project.sections().items() if text == "old"}
    assert kept == {
        *("store rates", "store sizes", "svds", "tensorflow", "larger than RAM"),
        *("bucket", "ranks", "losses", "headline"),
    }


@pytest.mark.long
def test_tensorflow_and_the_stores_fill_their_sections_and_the_chart(project):
    matrices = project.root / "matrices"
    shutil.copy(matrices / "cells_counts.npz", matrices / "mnist.npz")
    project.monkeypatch.setenv("SPMAP_BENCH_ENTRIES", "4000")
    project.monkeypatch.setenv("SPMAP_PEER_PYTHON", "")
    project.measure("tensorflow", "peers")
    assert project.publish() == []
    sections = project.sections()
    assert sections["tensorflow"].count("| spmap |") == 2
    assert "| anndata, backed |" in sections["store rates"]
    assert "| anndata, gzip |" in sections["store sizes"]
    assert "spmap, packed" in (project.root / page.CHART).read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--publish"], "--publish needs --matrices"),
        (["--only", "views"], "--only views needs --matrices"),
        (["--rows", "loading"], "without --matrices, choose from A,B"),
        (["--render", "--rows", "U"], "--render measures nothing"),
        (["--entries", "0"], "--entries: invalid"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, cause):
    command = [sys.executable, ROOT / "bench" / "run", *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and cause in result.stderr
