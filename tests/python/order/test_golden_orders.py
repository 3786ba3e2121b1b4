"""The library and the program that follows format/ORDER.md both give the golden orders."""

import golden_orders
import order_reference as reference
import pytest

TABLES, CASES = golden_orders.read()
DATASETS = {name: golden_orders.dataset_of(fields) for name, fields in TABLES.items()}


def each_case(result, *needed):
    """The cases with this kind of result, and with one of these options if any is named."""
    cases = [
        pytest.param(case["table"], case["options"], case[result], id=f"line {number}")
        for number, case in enumerate(CASES, start=len(TABLES) + 1)
        if result in case and (not needed or case["options"].keys() & needed)
    ]
    assert cases
    return pytest.mark.parametrize(("table", "options", result), cases)


@each_case("batches")
def test_batches(table, options, batches):
    assert golden_orders.batches_of(DATASETS[table], options) == batches
    assert golden_orders.batches_of(DATASETS[table], options | {"threads": 2}) == batches


@pytest.mark.filterwarnings("ignore:a part is empty")
@each_case("parts")
def test_splits(table, options, parts):
    assert golden_orders.parts_of(DATASETS[table], options) == parts


@each_case("batches", "weights", "balance", "within")
def test_the_page_gives_the_batches(table, options, batches):
    named = ("weights", "balance", "within")
    weights, classes, groups = (TABLES[table].get(options.get(name)) for name in named)
    missing = -1 if options.get("balance") == "kind" else None
    seed, epoch = options.get("seed"), options.get("epoch", 0)
    draws = options.get("samples_per_epoch", len(DATASETS[table]))
    steps = options["batch_size"], options.get("world_size", 1), options.get("drop_last", False)
    if groups and (weights or classes):
        weights = weights or reference.balancing_weights(classes, missing)
        assert reference.drawn_within(groups, weights, draws, seed, epoch, *steps) == batches
    elif groups:
        assert reference.within(groups, seed, epoch, *steps) == batches
    else:
        draws -= draws % (steps[0] * steps[1]) if options.get("drop_last") else 0
        drawn = [row for batch in batches for row in batch]
        if weights:
            assert reference.weighted(weights, draws, seed, epoch) == drawn
        else:
            assert reference.balanced(classes, draws, seed, epoch, missing) == drawn


@each_case("parts")
def test_the_page_gives_the_splits(table, options, parts):
    shares, seed = options["shares"], options["seed"]
    if "stratify" in options:
        found = reference.stratified_split(TABLES[table][options["stratify"]], shares, seed)
    elif "groups" in options:
        found = reference.grouped_split(TABLES[table][options["groups"]], shares, seed)
    else:
        found = reference.plain_split(len(parts), shares, seed)
    expected = [[row for row, p in enumerate(parts) if int(p) == n] for n in range(len(shares))]
    assert found == expected
