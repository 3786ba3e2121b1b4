"""Train with DistributedDataParallel, and go on from a checkpoint on any number of ranks.

    torchrun --nproc-per-node 2 torchrun_train.py train.spmap

The file needs a sparse matrix x and labels y that are 0 or 1, such as torch_train.py leaves.
"""

import argparse
from pathlib import Path

import torch
import torch.distributed
from torch.nn import functional

import spmap

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
parser.add_argument("--checkpoint-steps", type=int, default=100)
args = parser.parse_args()

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()

data = spmap.open(args.data)
# The rank and the world size come from torch.distributed.
batches = data.to_torch(32, x="x", y="y", shuffle=True, dtype={"x": "float32", "y": "int64"})
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(data["x"].shape[1], 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)

parts = {"model": model, "optimizer": optimizer, "batches": batches}
if args.checkpoint.exists():
    for name, state in torch.load(args.checkpoint).items():
        parts[name].load_state_dict(state)

for epoch in range(batches.state_dict()["epoch"], args.epochs):
    counts = torch.zeros(2)
    for step, (x, y) in enumerate(batches, start=1):
        scores = model(x)
        optimizer.zero_grad()
        functional.cross_entropy(scores, y).backward()
        optimizer.step()
        counts += torch.tensor([len(y), (scores.argmax(1) == y).sum()])
        if rank == 0 and step % args.checkpoint_steps == 0:
            unfinished = args.checkpoint.with_suffix(".tmp")
            torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
            unfinished.replace(args.checkpoint)
    torch.distributed.all_reduce(counts)
    if rank == 0:
        print(f"epoch {epoch}: {counts[0]:.0f} samples, accuracy {counts[1] / counts[0]:.3f}")
torch.distributed.destroy_process_group()
