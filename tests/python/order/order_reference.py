"""The samplers and splits of format/ORDER.md, in exact arithmetic. It imports nothing of spmap."""

from collections import Counter
from fractions import Fraction
from itertools import accumulate, combinations
from math import ceil, floor, frexp

SPLIT = 0x73706C6974


def split_mix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def hash32(x):
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return x ^ x >> 16


def permutation(size, seed, epoch, stream):
    bits = max(8, (size - 1).bit_length())
    high_bits = bits // 2
    low_bits = bits - high_bits
    state, keys = 0, []
    for part in seed, epoch, stream, size:
        state = split_mix(state ^ part)
    for _ in range(12 if bits < 16 else 8):
        state = split_mix(state)
        keys.append(state >> 32)

    def apply(x):
        while True:
            high, low = divmod(x, 2**low_bits)
            for i in range(0, len(keys), 2):
                high = (high + hash32(low ^ keys[i])) % 2**high_bits
                low = (low + hash32(high ^ keys[i + 1])) % 2**low_bits
            x = high << low_bits | low
            if x < size:
                return x

    return [apply(x) for x in range(size)]


def words(seed, epoch, stream):
    key = split_mix(split_mix(split_mix(seed) ^ epoch) ^ stream)
    return lambda i: split_mix((key + i * 0x9E3779B97F4A7C15) % 2**64)


def below(word, n):
    return word * n // 2**64


def shuffled(items, seed, epoch, stream):
    items, n = list(items), len(items)
    if seed is None:
        return items
    if n > 256:
        return [items[i] for i in permutation(n, seed, epoch, stream)]
    word = words(seed, epoch, stream)
    for i in range(n):
        j = i + below(word(i), n - i)
        items[i], items[j] = items[j], items[i]
    return items


def groups_of(values):
    """The members of each group, by value, in order of first appearance."""
    groups = {}
    for sample, value in enumerate(values):
        groups.setdefault(value, []).append(sample)
    return groups


def units_of(weights):
    def units(k):
        return [ceil(Fraction(float(weight)) * Fraction(2) ** k) for weight in weights]

    k = 61 - len(weights).bit_length() - frexp(max(weights))[1]
    return units(k + 61 - sum(units(k)).bit_length())


class AliasTable:
    def __init__(self, q):
        n = len(q)
        self.full = full = -(-sum(q) // n)
        self.own = own = list(q)
        own[next(i for i in range(n) if q[i])] += n * full - sum(q)
        self.alias = alias = {}
        light = [i for i in range(n) if own[i] <= full]
        heavy = [i for i in range(n) if own[i] > full]
        h = 0
        for i in light if heavy else ():
            alias[i] = heavy[h]
            own[heavy[h]] -= full - own[i]
            while own[heavy[h]] <= full and h + 1 < len(heavy):
                alias[heavy[h]] = heavy[h + 1]
                own[heavy[h + 1]] -= full - own[heavy[h]]
                h += 1

    def draw(self, word):
        slot, unit = divmod(below(word, len(self.own) * self.full), self.full)
        return slot if unit < self.own[slot] else self.alias[slot]


def weighted(weights, draws, seed, epoch):
    table, s = AliasTable(units_of(weights)), words(seed, epoch, 3)
    return [table.draw(s(p)) for p in range(draws)]


def balanced(values, draws, seed, epoch, missing=None):
    groups = [members for value, members in groups_of(values).items() if value != missing]
    s, g = words(seed, epoch, 3), words(seed, epoch, 4)
    chosen = [groups[below(g(p), len(groups))] for p in range(draws)]
    return [members[below(s(p), len(members))] for p, members in enumerate(chosen)]


def balancing_weights(values, missing=None):
    sizes = Counter(values)
    return [0 if value == missing else 1 / sizes[value] for value in values]


def drawn_within(values, weights, draws, seed, epoch, batch_size, ranks, drop_last):
    """The batches of all ranks, by their numbers."""
    steps = (floor if drop_last else ceil)(Fraction(draws, batch_size * ranks))
    q, groups = units_of(weights), list(groups_of(values).values())
    of_groups = AliasTable([sum(q[i] for i in members) for members in groups])
    s, g = words(seed, epoch, 3), words(seed, epoch, 4)
    batches = []
    for j in range(steps * ranks):
        members = groups[of_groups.draw(g(j))]
        table = AliasTable([q[i] for i in members])
        batches.append([members[table.draw(s(j * batch_size + i))] for i in range(batch_size)])
    return batches


def within(values, seed, epoch, batch_size, ranks, drop_last):
    """The batches of all ranks, or None for an error. No seed stands for no shuffle."""
    batches = []
    for u, members in enumerate(groups_of(values).values()):
        order = shuffled(members, seed, epoch, 2**62 + u)
        batches += [order[i : i + batch_size] for i in range(0, len(order), batch_size)]
    if drop_last:
        batches = [batch for batch in batches if len(batch) == batch_size]
    while len(batches) % ranks and not drop_last:
        size, i = max((len(batch), i) for i, batch in enumerate(batches))
        if size == 1:
            return None
        batches[i : i + 1] = batches[i][: size - size // 2], batches[i][size - size // 2 :]
    if seed is not None:
        batches = [batches[i] for i in permutation(len(batches), seed, epoch, 5)]
    return batches[: len(batches) // ranks * ranks]


def to_64_bits(x):
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    unit = Fraction(2) ** (exponent - (x < Fraction(2) ** exponent) - 63)
    return round(x / unit) * unit


def ends_of(shares, samples):
    *_, total = accumulate(shares)
    *sums, _ = accumulate(map(Fraction, shares), lambda a, b: to_64_bits(a + b))
    places = [to_64_bits(to_64_bits(part / Fraction(total)) * samples) for part in sums]
    ends = [floor(place + Fraction(1, 2)) for place in places]
    return [min(end, samples) for end in ends] + [samples]


def sizes_of(shares, samples):
    ends = ends_of(shares, samples)
    return [end - before for before, end in zip([0, *ends], ends, strict=False)]


def plain_split(samples, shares, seed):
    ends, parts = ends_of(shares, samples), [[] for _ in shares]
    places = range(samples) if seed is None else permutation(samples, seed, 0, SPLIT)
    for sample, place in enumerate(places):
        parts[next(p for p, end in enumerate(ends) if end > place)].append(sample)
    return parts


def stratified_split(values, shares, seed):
    total, groups = len(values), list(groups_of(values).values())
    size, parts = sizes_of(shares, total), range(len(shares))
    row = shuffled(range(len(groups)), seed, 1, SPLIT)
    rest = [[len(members) * size[p] % total for p in parts] for members in groups]
    up = [[False for _ in parts] for _ in groups]
    owed = [0 for _ in parts]
    for u in row:
        owed = [owed[p] + rest[u][p] for p in parts]
        most_owed = sorted((-owed[p], p) for p in parts if rest[u][p])
        for _, p in most_owed[: sum(rest[u]) // total]:
            up[u][p] = True
            owed[p] -= total

    def pass_on(a, seen):
        seen.add(a)
        for u in row:
            for b in parts if up[u][a] else ():
                if b in seen or up[u][b] or not rest[u][b]:
                    continue
                if owed[b] > 0:
                    owed[b] -= total
                elif not pass_on(b, seen):
                    continue
                up[u][a], up[u][b] = False, True
                return True
        return False

    for p in parts:
        while owed[p] < 0:
            pass_on(p, set())
            owed[p] += total

    dealt = [[] for _ in parts]
    for u, members in enumerate(groups):
        order = iter(shuffled(members, seed, 2 + u, SPLIT))
        for p in parts:
            dealt[p] += [next(order) for _ in range(len(members) * size[p] // total + up[u][p])]
    return [sorted(part) for part in dealt]


class GroupDealer:
    def __init__(self, n, size, parts):
        self.n, self.size, self.parts = n, size, parts
        self.lists = [[] for _ in size]

    def excess(self, p):
        return sum(self.n[u] for u in self.lists[p]) - self.size[p]

    def cut(self, row):
        current = 0
        for i, u in enumerate(row):
            after = len(self.parts) - 1 - current
            is_past = self.n[u] + 2 * sum(map(self.excess, self.parts[: current + 1])) > 0
            if after and self.lists[self.parts[current]] and (is_past or len(row) - i == after):
                current += 1
            self.lists[self.parts[current]].append(u)

    def move(self, a, b):
        before = list(self.lists[a])
        for u in before:
            if self.n[u] < self.excess(a) - self.excess(b) and len(self.lists[a]) > 1:
                self.lists[a].remove(u)
                self.lists[b].append(u)
        return self.lists[a] != before

    def replace(self, a, b):
        gap, before = self.excess(a) - self.excess(b), (list(self.lists[a]), list(self.lists[b]))
        if len(self.lists[a]) != 1 or gap <= max(1, min(self.size[a], self.size[b]) // 25):
            return False
        self.lists[b].append(self.lists[a].pop())
        self.move(b, a)
        if self.lists[a] and abs(self.excess(a) - self.excess(b)) < gap:
            return True
        self.lists[a], self.lists[b] = before
        return False

    def trade(self, a, b):
        x, y = len(self.lists[a]), len(self.lists[b])
        i = min(x, max(8, 16 - y))
        j = min(y, 16 - i)
        near_enough = max(1, min(self.size[a], self.size[b]) // 25)
        if abs(self.excess(a) - self.excess(b)) <= near_enough:
            return False
        candidates = self.lists[a][-i:] + self.lists[b][-j:]
        outcomes = [(self.excess(a) - self.excess(b), x)]  # By m: the difference, and a's groups.
        for c, u in enumerate(candidates):
            sign = -1 if c < i else 1
            outcomes += [(gap + 2 * sign * self.n[u], count + sign) for gap, count in outcomes]
        _, m = min(
            (max(abs(gap), near_enough), m)
            for m, (gap, count) in enumerate(outcomes)
            if 0 < count < x + y
        )
        del self.lists[a][-i:], self.lists[b][-j:]
        for c, u in enumerate(candidates):
            own, other = (a, b) if c < i else (b, a)
            self.lists[other if m >> c & 1 else own].append(u)
        return m != 0

    def even_out(self):
        changes = [True]
        while any(changes):
            changes = [
                self.move(a, b)
                or self.move(b, a)
                or self.trade(a, b)
                or self.replace(a, b)
                or self.replace(b, a)
                for a, b in combinations(self.parts, 2)
            ]


def grouped_split(values, shares, seed):
    groups = list(groups_of(values).values())
    largest = sorted((-share, p) for p, share in enumerate(shares) if share > 0)
    parts = sorted(p for _, p in largest[: len(groups)])
    dealer = GroupDealer(list(map(len, groups)), sizes_of(shares, len(values)), parts)
    dealer.cut(shuffled(range(len(groups)), seed, 1, SPLIT))
    if seed is not None:
        dealer.even_out()
    return [sorted(sample for u in part for sample in groups[u]) for part in dealer.lists]
