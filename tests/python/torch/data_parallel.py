"""One of two ranks under DistributedDataParallel. Usage: PATH RANK, with state.json at hand"""

import gc
import itertools
import json
import sys
from pathlib import Path

import torch
import torch.distributed.nn

import spmap

data, rank = spmap.open(sys.argv[1]), int(sys.argv[2])
too_early = data.to_torch(8)
store = Path("store").absolute().as_uri()
torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)

report = {"epochs": [], "whole": len(data.to_torch(8, world_size=1))}
try:
    iter(too_early)
except RuntimeError as error:
    report["too early"] = str(error)

batches = data.to_torch(8, x="x", y="id", shuffle=True)
batches.load_state_dict(json.loads(Path("state.json").read_text()))
if rank == 0:
    next(iter(batches))

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(12, 1))
for limit in (None, None, 3):
    report["epochs"].append([])
    for x, ids in itertools.islice(batches, limit):
        model.zero_grad()
        ((model(x)[:, 0] - ids) ** 2).mean().backward()  # An all-reduce at every step.
        model.module.weight.data -= 1e-3 * model.module.weight.grad
        report["epochs"][-1].append(ids.tolist())

report |= {"state": batches.state_dict(), "weights": model.module.weight.ravel().tolist()}
Path(f"report-{rank}.json").write_text(json.dumps(report))
del model  # examples/torchrun_train.py says why.
gc.collect()
torch.distributed.destroy_process_group()
