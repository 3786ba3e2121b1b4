"""Runs each walk-through, and checks what it prints and stores against the files it began with."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest

import spmap
from manual import WALKTHROUGHS, run_page


def score_of(name, printed):
    return float(re.search(rf"^{name}: (\d\.\d+)$", printed, re.MULTILINE)[1])


def check_images(printed, folder):
    assert score_of("commonest label", printed) < 0.15
    assert score_of("model", printed) > 0.9

    lines = np.loadtxt(folder / "digits.csv", delimiter=",", dtype=int)
    mistake = r"image (\d+) has the label (\d), but was taken for (\d)\n((?:[ #]{16}\n){8})"
    mistakes = re.findall(mistake, printed)
    assert mistakes
    for number, label, guess, picture in mistakes:
        assert lines[int(number), 0] == int(label) != int(guess)
        is_set = [character == "#" for character in picture.replace("\n", "")[::2]]
        assert is_set == list(lines[int(number), 1:] > 0)


def check_atlas(printed, folder):
    assert score_of("untrained", printed) < 0.8
    assert score_of("model", printed) > 0.9

    studies = {name: anndata.read_h5ad(folder / f"{name}.h5ad") for name in ("big", "mid", "tiny")}
    studies["mid"].obs.columns = ["cell_type"]
    studies["tiny"].obs["cell_type"] = pd.Categorical([None] * 100)
    expected = anndata.concat(studies, label="study")
    cells = spmap.open(folder / "atlas").to_anndata()
    assert sorted(cells.var_names) == sorted(expected.var_names)
    assert (cells[:, expected.var_names].X != expected.X).nnz == 0
    for column in ("study", "cell_type"):
        assert cells.obs[column].astype(str).equals(expected.obs[column].astype(str))
    held_out = cells.obs["study"][cells.obs["held_out"]]
    assert held_out.value_counts().to_dict() == {"big": 300, "mid": 80, "tiny": 20}
    assert cells.var["highly_variable"].sum() == 1000
    assert cells.obsm["X_model"].shape == (2000, 16)


def check_recommender(printed, folder):
    assert score_of("model", printed) > 2 * score_of("most rated", printed) > 0

    ratings = pd.read_csv(folder / "ratings.csv").merge(pd.read_csv(folder / "films.csv"))
    genres = ["Comedy", "Horror", "Musical", "Thriller", "Western"]
    recommended = re.findall(r"^for (u\d+): (.*)$", printed, re.MULTILINE)
    assert len(recommended) == 5
    for user, line in recommended:
        titles = line.split("; ")
        assert [title.split()[0] for title in titles] == [genres[int(user[1:]) % 5]] * 3
        assert not set(titles) & set(ratings["title"][ratings["user"] == user])


CHECKS = {"images": check_images, "atlas": check_atlas, "recommender": check_recommender}


def test_each_walkthrough_has_a_check():
    assert {page.stem for page in WALKTHROUGHS} == set(CHECKS)


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=lambda page: page.name)
def test_a_walkthrough_gives_what_it_promises(page, tmp_path):
    printed = run_page(page, tmp_path)

    shown = re.findall(r"^```text\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    shown_lines = "".join(shown).splitlines()
    assert shown_lines
    assert [line for line in printed.splitlines() if line in shown_lines] == shown_lines
    CHECKS[page.stem](printed, tmp_path)
