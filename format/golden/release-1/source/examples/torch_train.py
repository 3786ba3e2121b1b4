"""Train the same linear model in PyTorch from CSR, COO, dense and EmbeddingBag input."""

import argparse
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn import functional

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--samples", type=int, default=20_000)
parser.add_argument("--features", type=int, default=1000)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

rng = np.random.default_rng(0)
shape = (args.samples, args.features)
matrix = scipy.sparse.random_array(shape, density=10 / args.features, dtype=np.float32, rng=rng)
labels = (matrix @ rng.normal(size=args.features) > 0).astype(np.int64)
spmap.save("train.spmap", {"x": matrix, "y": labels})
train, test = spmap.open("train.spmap").split([0.8, 0.2], seed=0)


def scores(x: Any, weight: torch.Tensor) -> torch.Tensor:
    if isinstance(x, torch.Tensor):
        return x @ weight
    indices, offsets, values = x
    return functional.embedding_bag(indices, weight, offsets, mode="sum", per_sample_weights=values)


accuracies = {}
for layout in ("csr", "coo", "dense", "bag"):
    weight = torch.zeros(args.features, 2, requires_grad=True)
    optimizer = torch.optim.Adam([weight], lr=0.03)
    batches = train.to_torch(32, x="x", y="y", layout=layout, shuffle=True)
    for _ in range(args.epochs):
        for x, y in batches:  # a new order each time
            optimizer.zero_grad()
            functional.cross_entropy(scores(x, weight), y).backward()
            optimizer.step()

    held_out = test.to_torch(512, x="x", y="y", layout=layout)
    right = sum(int((scores(x, weight).argmax(1) == y).sum()) for x, y in held_out)
    accuracies[layout] = right / len(test)
    print(f"{layout}: {accuracies[layout]:.3f}")
