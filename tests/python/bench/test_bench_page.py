"""From measurements to the marked sections of docs/benchmarks.md and the README."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import spmap
from manual import ROOT

sys.path.insert(0, str(ROOT / "bench" / "python"))

import file_rows
import main
import page
import store_rows
import view_rows
import workloads
from results import Recorder, Results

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

    def recorder(self, row):
        return Recorder(self.root / "results" / f"{row}.jsonl")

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
    recorder = project.recorder("V")
    recorder.add("machine", "", text="a laptop")
    recorder.add("batches", "mnist", **seconds)
    for row in ("columns", "U", "loading", "tensorflow", "large", "math"):
        project.recorder(row)
    project.publish()
    sections = project.sections()
    assert "| spmap, plain | 250 k (0.25x) |" in sections["batches"]
    assert "| spmap, packed | 2.5 M (2.5x) |" in sections["batches"]
    line, _, machine = sections["headline"].splitlines()[2:]
    assert line.endswith("| SciPy in RAM | 2.5 times as fast |")
    assert machine == "Measured on a laptop."


def test_only_the_cases_that_a_peer_won_are_listed_as_losses(project):
    (section,) = (section for section in page.SECTIONS if section.name == "losses")
    recorders = {row: project.recorder(row) for row in section.rows}
    recorders["U"].add("sizes", "larger", entries=10, spmap=50, scipy=40)
    recorders["U"].add("sizes", "smaller", entries=10, spmap=30, scipy=40)
    recorders["math"].add("math", "text_tfidf", operation="`x @ vector`", spmap=2.0, scipy=1.0)
    recorders["math"].add("math", "text_tfidf", operation="`column_stats`", spmap=1.0, scipy=2.0)
    project.publish()
    lines = project.sections()["losses"].splitlines()[2:]
    assert [line.split(" | ")[1:3] for line in lines] == [
        ["Compressed npz", "`larger` (0.80x)"],
        ["SciPy in RAM", "Text (0.50x)"],
    ]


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
