import jax
import jax.numpy as jnp
import pytest

from framework_support import PAD, make_mixed


@pytest.mark.parametrize(("drop_last", "expected_traces"), [(True, 1), (False, 2)])
def test_a_jitted_step_is_traced_once_under_drop_last(tmp_path, drop_last, expected_traces):
    mixed, traces = make_mixed(tmp_path / "mixed.spmap"), []

    @jax.jit
    def step(batch):
        traces.append(None)
        indices, values, _ = batch["x"]
        return (values * jnp.arange(12.0)[indices]).sum(axis=1) + batch["tokens"].lengths

    loader = mixed.data.batches(10, shuffle=True, drop_last=drop_last, pad=PAD)
    for batch in [*loader, *loader]:
        rows = batch["id"]
        assert step(batch).tolist() == (mixed.x[rows] @ range(12) + rows % 4).tolist()
    assert len(traces) == expected_traces
