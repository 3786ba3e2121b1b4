"""Reads format/golden/orders.jsonl. As a script, it makes that file, if it is missing."""

import itertools
import json
from pathlib import Path

import numpy as np

import spmap

PATH = Path(__file__).resolve().parents[3] / "format/golden/orders.jsonl"


def read():
    """The tables by name, and the cases."""
    lines = [json.loads(line) for line in PATH.read_text().splitlines()]
    tables = {line["table"]: line["fields"] for line in lines if "fields" in line}
    return tables, [line for line in lines if "fields" not in line]


def dataset_of(fields):
    arrays = {name: np.array(values) for name, values in fields.items()}
    arrays["row"] = np.arange(len(fields["kind"]))
    names = {"kind": list("abcdefgh")}
    return spmap.restore(spmap.serialize(arrays, category_names=names))


def batches_of(data, options):
    """Those of the first step, rank by rank, then those of the second, and so on."""
    ranks = range(options.get("world_size", 1))
    steps = zip(*(data.batches(rank=rank, **options) for rank in ranks), strict=True)
    return [batch["row"].tolist() for step in steps for batch in step]


def parts_of(data, options):
    """A digit for each sample: its part."""
    parts = np.full(len(data), -1)
    for number, part in enumerate(data.split(**options)):
        rows = part["row"][:]
        assert (np.diff(rows) > 0).all()
        assert (parts[rows] == -1).all()
        parts[rows] = number
    return "".join(map(str, parts))


def make_tables():
    random = np.random.default_rng(0)

    def uneven(count, size):
        return random.integers(0, count, (2, size)).min(axis=0)

    few = {
        "kind": uneven(5, 43) - 1,
        "donor": [f"donor {number}" for number in uneven(12, 43)],
        "weight": random.integers(0, 9, 43) / 10,
        "extreme": 10.0 ** random.choice([-320, 0, 306, 307], 43),
        "tiny": random.integers(0, 9, 43) * 5e-324,
    }
    # A list of over 256 items is shuffled in another way: members, and groups.
    many = {
        "kind": (random.random(420) < 0.3).astype(int),
        "donor": random.permutation(420) % 300,
        "site": [0] * 76 + [1 + sample // 4 for sample in range(344)],
        "study": random.choice(9, 420, p=random.dirichlet(np.ones(9))),
    }
    # Few splits make `stratify` pass a sample on from part to part, as those of this table do.
    rare = {"kind": np.repeat(range(6), [5, 5, 12, 1, 1, 24])}
    tables = {"few": few, "many": many, "rare": rare}
    return {t: {k: np.array(v).tolist() for k, v in tables[t].items()} for t in tables}


def loader_cases():
    shuffled = {"shuffle": True, "seed": 42, "epoch": 3}
    orders = [
        {},
        shuffled,
        shuffled | {"shuffle": "blocks", "run_samples": 4, "window_runs": 3},
        {"within": "kind"},
        shuffled | {"within": "kind"},
        shuffled | {"within": "donor"},
        shuffled | {"weights": "weight"},
        shuffled | {"weights": "weight", "samples_per_epoch": 61},
        shuffled | {"balance": "kind"},
        shuffled | {"balance": "donor", "samples_per_epoch": 31},
        shuffled | {"weights": "weight", "within": "kind"},
        shuffled | {"balance": "kind", "within": "donor", "samples_per_epoch": 31},
    ]
    for order, ranks, drop_last in itertools.product(orders, (1, 3), (False, True)):
        yield "few", {"batch_size": 5, "world_size": ranks, "drop_last": drop_last} | order
    largest = {"batch_size": 8, "shuffle": True, "seed": 2**64 - 1, "epoch": 2**64 - 1}
    for weights in ("extreme", "tiny"):
        yield "few", largest | {"weights": weights}
        yield "few", largest | {"weights": weights, "within": "kind"}
    yield "many", largest | {"batch_size": 100, "within": "kind", "world_size": 4}
    yield "many", largest | {"balance": "donor", "samples_per_epoch": 40}


def split_cases():
    choices = {
        "few": [{}, {"stratify": "kind"}, {"stratify": "donor"}, {"groups": "donor"}],
        "many": [{"stratify": "kind"}, {"stratify": "donor"}]
        + [{"groups": name} for name in ("donor", "site", "study")],
    }
    shares = ([0.8, 0.1, 0.1], [0.25, 0, 0.75], [0.05, 0.1, 0.15, 0.2, 0.07, 0.13, 0.3])
    for table, options in choices.items():
        for by, share, seed in itertools.product(options, shares, (None, 1, 2**64 - 1)):
            yield table, {"shares": share, "seed": seed} | by
    yield "many", {"shares": [0.1, 0.2, 0.3, 0.4], "seed": 1, "groups": "kind"}
    sizes = (1, 1, 14, 4, 14, 14)
    for seed in (None, *range(5)):
        yield "rare", {"shares": [size / 48 for size in sizes], "seed": seed, "stratify": "kind"}


def make():
    tables = make_tables()
    datasets = {name: dataset_of(fields) for name, fields in tables.items()}
    lines = [{"table": name, "fields": fields} for name, fields in tables.items()]
    for table, options in loader_cases():
        batches = batches_of(datasets[table], options)
        lines.append({"table": table, "options": options, "batches": batches})
    for table, options in split_cases():
        parts = parts_of(datasets[table], options)
        lines.append({"table": table, "options": options, "parts": parts})
    with PATH.open("x") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


if __name__ == "__main__":
    make()
