import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from framework_support import PAD, SAMPLES, check_mixed_padded, order_of


@pytest.mark.parametrize("workers", [None, 0, 2])
def test_every_kind_of_field_is_padded(mixed, workers):
    batches = mixed.data.to_torch(30, shuffle=True, pad=PAD)
    seen = list(batches if workers is None else DataLoader(batches, None, num_workers=workers))
    assert [batch["id"].tolist() for batch in seen] == order_of(mixed.data, 30, shuffle=True)
    for batch in seen:
        assert all(isinstance(part, torch.Tensor) for part in batch["x"])
        check_mixed_padded(mixed, batch)


def test_pinning_reaches_every_member(mixed, monkeypatch):
    pinned = []
    # Real pinning needs an accelerator.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self, *_: pinned.append(self) or self)
    batch = next(iter(mixed.data.to_torch(30, pad=PAD)))
    check_mixed_padded(mixed, pin_memory(batch))
    assert len(pinned) == 12


def test_single_samples_can_be_batched_again(mixed):
    samples = mixed.data.to_torch(None, pad=PAD)
    assert [part.shape for part in next(iter(samples))["image"]] == [(30,), (30,), ()]
    [batch] = DataLoader(samples, SAMPLES)
    check_mixed_padded(mixed, batch)


def test_a_layout_is_only_for_the_other_fields(mixed):
    for layout in ("bag", {"x": torch.sparse_csr}):
        with pytest.raises(ValueError, match="'x' is padded, which contradicts the layout"):
            mixed.data.to_torch(4, layout=layout, pad={"x": 12})
    batch = next(iter(mixed.data.to_torch(4, layout={"image": "dense"}, pad={"x": 12})))
    assert (batch["image"].shape, batch["x"].values.shape) == ((4, 3, 4, 5), (4, 12))


def test_a_compiled_step_is_traced_once(mixed):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend, fullgraph=True)
    def step(x, tokens):
        return (x.values * x.indices).sum(dim=1) + tokens.lengths

    for inputs, ids in mixed.data.to_torch(10, ["x", "tokens"], "id", drop_last=True, pad=PAD):
        rows = ids.numpy()
        assert step(*inputs).tolist() == (mixed.x[rows] @ range(12) + rows % 4).tolist()
    assert len(graphs) == 1
