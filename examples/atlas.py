"""Join single-cell studies by gene, learn an embedding of the cells, and keep it with them.

    python atlas.py a.h5ad b.h5ad c.zarr --labels cell_type,Annotation --umap atlas.png

Cells of a study without labels are not trained on, but get an embedding and a predicted type.
"""

import argparse
from pathlib import Path

import numpy as np
import scanpy
import torch

import spmap

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("studies", nargs="+", type=Path, help="AnnData, as h5ad or zarr")
parser.add_argument("--labels", default="cell_type", help="what the studies call a cell's type")
parser.add_argument("--atlas", default="atlas", help="the dataset directory to write")
parser.add_argument("--genes", type=int, default=2000)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--umap", help="draw the embedding into this file")
args = parser.parse_args()

# Each study is kept whole, and the atlas takes its counts and labels.
studies = {}
for path in args.studies:
    name = path.name.split(".")[0]
    spmap.convert(path, f"{name}.spmap", keep="all", pack=True, force=True)
    study = spmap.open(f"{name}.spmap")
    fields = {"x": study["layers/counts" if "layers/counts" in study else "x"]}
    if labels := [label for label in args.labels.split(",") if label in study]:
        fields["cell_type"] = study[labels[0]]
    studies[name] = study.select(["sample_name"]).assign(fields)
joined = spmap.concatenate(studies, align="intersection", source_field="study")
spmap.convert(joined, args.atlas, shard_size="200MB", pack=True, force=True)
atlas = spmap.open(args.atlas)
print(f"{len(atlas):,} cells, {atlas['x'].shape[1]:,} genes in common")

# scanpy streams over the counts.
cells = atlas.to_anndata(lazy=True)
scanpy.pp.normalize_total(cells, target_sum=10_000)
scanpy.pp.log1p(cells)
scanpy.pp.highly_variable_genes(cells, n_top_genes=args.genes)
is_variable = cells.var["highly_variable"]
inputs = atlas.assign(x=atlas["x"].normalize(total=10_000).log1p().select_columns(is_variable))

types = np.array(atlas["cell_type"].category_names)
torch.manual_seed(0)
encoder = torch.nn.Sequential(torch.nn.Linear(int(is_variable.sum()), 32), torch.nn.Tanh())
model = torch.nn.Sequential(encoder, torch.nn.Linear(32, len(types)))
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
train, test = inputs.split([0.8, 0.2], stratify="cell_type")
batches = train.to_torch(64, "x", "cell_type", layout="dense", shuffle=True, balance="cell_type")
for _ in range(args.epochs):
    for x, y in batches:  # Rare types come as often as common ones.
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y.long()).backward()
        optimizer.step()

with torch.no_grad():  # Without a shuffle, batches come in stored order.
    embedding = torch.cat([encoder(x) for x in inputs.to_torch(1024, "x", layout="dense")])
    predicted = types[model[1](embedding).argmax(1)]
held_out = np.isin(atlas.source_samples, test.source_samples)
spmap.update(
    args.atlas,
    {"obsm/X_model": embedding, "predicted": spmap.categorical(predicted), "held_out": held_out},
    column_data={"x": {"highly_variable": is_variable}},
    attrs={"model": {"genes": args.genes, "epochs": args.epochs}},
)

cells = spmap.open(args.atlas).to_anndata(lazy=True)
print(cells)
tested = cells.obs[cells.obs["held_out"] & cells.obs["cell_type"].notna()]
accuracy = (tested["predicted"].astype(str) == tested["cell_type"].astype(str)).mean()
print(f"accuracy on {len(tested):,} held-out cells: {accuracy:.3f}")
print(scanpy.metrics.confusion_matrix("study", "predicted", cells.obs, normalize=False).T)
if args.umap:
    scanpy.pp.neighbors(cells, use_rep="X_model")
    scanpy.tl.umap(cells)
    scanpy.pl.umap(cells, color=["study", "predicted"], return_fig=True).savefig(args.umap)
