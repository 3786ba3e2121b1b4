"""format/ORDER.md is enough to tell every sampler's batches and every split."""

import numpy as np
import order_reference as reference
import pytest

import spmap

CASES = range(30)


@pytest.fixture
def stored(tmp_path):
    def store(**fields):
        samples = len(next(iter(fields.values())))
        spmap.save(tmp_path / "data.spmap", {"row": np.arange(samples), **fields}, sync=False)
        return spmap.open(tmp_path / "data.spmap")

    return store


def random_values(random, samples):
    """Groups of uneven sizes, as small numbers, large ones or strings."""
    values = random.integers(0, random.choice([2, 5, 20, 600]), (2, samples)).min(axis=0) - 1
    kinds = (values.astype(np.int16), values << 40, [f"donor {value}" for value in values])
    return kinds[random.integers(3)]


def random_weights(random, samples):
    kinds = (
        random.random(samples).astype(np.float32),
        random.integers(0, 4, samples),
        np.ones(samples),
        10.0 ** random.uniform(-320, 308, samples),
        random.random(samples) * 1e-315,
    )
    weights = kinds[random.integers(len(kinds))]
    weights[random.random(samples) < random.choice([0, 0.5])] = 0
    if not weights.any():
        weights[-1] = 1
    return weights


def random_case(case):
    random = np.random.default_rng(case)
    seed, epoch = random.integers(2**64, size=2, dtype=np.uint64).tolist()
    return random, int(random.choice([1, 7, 64, 300, 900])), seed, epoch


def random_steps(random):
    return int(random.choice([1, 3, 32])), int(random.choice([1, 2, 7])), bool(random.integers(2))


def batches_of_all_ranks(data, batch_size, ranks, drop_last, **options):
    options |= {"world_size": ranks, "drop_last": drop_last}
    loaders = [data.batches(batch_size, rank=rank, **options) for rank in range(ranks)]
    return [batch["row"].tolist() for step in zip(*loaders, strict=True) for batch in step]


@pytest.mark.parametrize("case", CASES)
def test_draws(stored, case):
    random, samples, seed, epoch = random_case(case)
    weights, values = random_weights(random, samples), random_values(random, samples)
    data = stored(weight=weights, value=values)

    def drawn(**options):
        options |= {"shuffle": True, "seed": seed, "epoch": epoch, "samples_per_epoch": 500}
        return [
            row for batch in batches_of_all_ranks(data, 9, 3, False, **options) for row in batch
        ]

    expected = reference.weighted(weights.tolist(), 500, seed, epoch)
    assert drawn(weights="weight") == expected
    assert drawn(weights=weights) == expected
    assert drawn(balance="value") == reference.balanced(list(values), 500, seed, epoch)


@pytest.mark.parametrize("case", CASES)
def test_the_alias_table_of_the_page_gives_each_item_its_units(case):
    random, samples, _, _ = random_case(case)
    weights = random_weights(random, samples).tolist()
    units = reference.units_of(weights)
    assert [unit > 0 for unit in units] == [weight > 0 for weight in weights]
    assert 2**59 < sum(units) < 2**61
    table = reference.AliasTable(units)
    held = list(table.own)
    for slot, alias in table.alias.items():
        held[alias] += table.full - table.own[slot]
    assert sum(held) == samples * table.full
    assert sum(abs(a - b) for a, b in zip(held, units, strict=True)) < samples


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shuffle", [False, True])
def test_within(stored, case, shuffle):
    random, samples, seed, epoch = random_case(case)
    values, steps = random_values(random, samples), random_steps(random)
    data = stored(value=values)
    options = {"within": "value", "shuffle": shuffle, "seed": seed, "epoch": epoch}
    expected = reference.within(values, seed if shuffle else None, epoch, *steps)
    if expected is None:
        with pytest.raises(ValueError, match="drop_last"):
            batches_of_all_ranks(data, *steps, **options)
    else:
        assert batches_of_all_ranks(data, *steps, **options) == expected


@pytest.mark.parametrize("case", CASES)
def test_draws_within(stored, case):
    random, samples, seed, epoch = random_case(case)
    values, classes = random_values(random, samples), random_values(random, samples)
    weights, steps = random_weights(random, samples), random_steps(random)
    data = stored(value=values, weight=weights, kind=classes)
    options = {"shuffle": True, "seed": seed, "epoch": epoch, "samples_per_epoch": 250}
    for option, expected in (
        ({"weights": "weight"}, weights.tolist()),
        ({"balance": "kind"}, reference.balancing_weights(classes)),
    ):
        assert batches_of_all_ranks(
            data, *steps, within="value", **options, **option
        ) == reference.drawn_within(values, expected, 250, seed, epoch, *steps)


def rows_of(parts):
    return [[row for batch in part.batches(999) for row in batch["row"]] for part in parts]


@pytest.mark.filterwarnings("ignore:a part is empty")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("has_seed", [False, True])
def test_splits(stored, case, has_seed):
    random, samples, seed, _ = random_case(case)
    seed = seed if has_seed else None
    values = random_values(random, samples)
    shares = random.dirichlet(np.ones(random.integers(1, 8))).tolist()
    if case % 3 == 0:
        shares.insert(case % len(shares), 0.0)
    data = stored(value=values)
    assert rows_of(data.split(shares, seed)) == reference.plain_split(samples, shares, seed)
    stratified = reference.stratified_split(values, shares, seed)
    assert rows_of(data.split(shares, seed, stratify="value")) == stratified
    grouped = reference.grouped_split(values, shares, seed)
    assert rows_of(data.split(shares, seed, groups="value")) == grouped


def test_ends_near_a_half_are_rounded_as_the_page_says(stored):
    data = stored(value=np.zeros(60, int))
    twelfths = [float(np.float32(1 / 12))] * 12
    assert list(map(len, data.subset(slice(54)).split(twelfths)))[:8] == [5, 4, 5, 4, 5, 4, 4, 5]
    for parts in range(2, 20):
        for shares in [1 / parts] * parts, [float(np.float32(1 / parts))] * parts:
            for samples in range(60):
                sizes = list(map(len, data.subset(slice(samples)).split(shares, None)))
                assert sizes == reference.sizes_of(shares, samples)


def test_a_large_group_does_not_stay_alone_in_a_small_part(stored):
    values = [0] * 360 + [1 + sample // 10 for sample in range(1640)]
    data, shares = stored(value=values), [0.8, 0.1, 0.1]
    for seed in range(30):
        parts = data.split(shares, seed, groups="value")
        assert list(map(len, parts)) == [1600, 200, 200]
        assert rows_of(parts) == reference.grouped_split(values, shares, seed)
