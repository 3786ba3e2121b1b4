"""The two examples that go from the users' own files to a result."""

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import spmap
from framework_support import run_example


def write_study(path, first_gene, label, rng):
    """Cells of type t express the genes whose number is t modulo 3. The last type is rare."""
    genes, types = np.arange(first_gene, first_gene + 60), rng.choice(3, 200, p=[0.6, 0.35, 0.05])
    counts = rng.poisson(0.3 + 3 * (genes % 3 == types[:, None])).astype(np.float32)
    obs = pd.DataFrame({label: pd.Categorical.from_codes(types, ["T", "B", "NK"])})
    obs.index = [f"{path.stem}{cell}" for cell in range(200)]
    var = pd.DataFrame(index=[f"g{gene}" for gene in genes])
    anndata.AnnData(scipy.sparse.csr_matrix(counts), obs, var)[:, rng.permutation(60)].write(path)
    return obs[label].tolist()


def test_the_atlas_predicts_the_types_of_a_study_without_labels(tmp_path):
    rng = np.random.default_rng(0)
    labels = {"a.h5ad": "cell_type", "b.h5ad": "kind", "c.h5ad": "unknown to the program"}
    types = [
        write_study(tmp_path / name, 5 * i, labels[name], rng) for i, name in enumerate(labels)
    ]
    job = run_example("atlas.py", tmp_path, *labels, "--labels", "cell_type,kind", "--genes", 30)
    assert job.accuracy > 0.95

    cells = spmap.open(tmp_path / "atlas").to_anndata()
    assert sorted(cells.var_names) == [f"g{gene}" for gene in range(10, 60)]
    assert cells.var["highly_variable"].sum() == 30
    assert cells.obsm["X_model"].shape == (600, 32)
    last = cells.obs[cells.obs["study"] == "c"]
    assert last["cell_type"].isna().all()
    assert (last["predicted"].astype(str) == types[2]).mean() > 0.95


def test_the_recommender_finds_each_users_genre(tmp_path):
    rng = np.random.default_rng(0)
    ratings = [
        (f"user-{user}", f"genre{user % 4}-{film}", rng.integers(1, 6))
        for user in range(200)
        for film in rng.choice(30, rng.integers(5, 20), replace=False)
    ]
    frame = pd.DataFrame(ratings, columns=["user", "film", "rating"]).sample(frac=1, random_state=0)
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    job = run_example("recommender.py", tmp_path, "ratings.csv", "--history", 16, "--users", 10)

    assert len(job.recommended) == 10
    assert not set(job.recommended) & set(job.train["sample_name"][:].tolist())
    for user, films in job.recommended.items():
        assert {film.split("-")[0] for film in films} == {f"genre{int(user[5:]) % 4}"}
        assert not set(films) & set(frame["film"][frame["user"] == user])
