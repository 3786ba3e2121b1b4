"""The tf.data graph that asks a loader for batches."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .._core import Position
from .._feed import Feed
from .._types import Array
from ._callbacks import call_python
from ._parts import Form, parts_of

# A callback costs as much as hundreds of samples, so one fetches a group of batches.
_GROUP_SAMPLES = 8192
_GROUP_BATCHES = 32
_GROUP_PARTS = 256
_GROUP_BYTES = 24 << 20

#: Spares a function the cost of AutoGraph, and its warnings where there is no source.
_plain: Callable[[Callable[..., Any]], Callable[..., Any]] = (
    tf.autograph.experimental.do_not_convert
)


class Pipeline:
    """Each pass asks for its epoch once. From there, a batch is a pure function of its step.

    The callbacks return the loader's own buffers, which TensorFlow uses in place. The loader
    reuses a buffer only when nothing refers to it.
    """

    def __init__(
        self,
        loader: Feed,
        position: Position,
        forms: Mapping[str, Form],
        arrange: Callable[[Mapping[str, Any]], Any],
        static_batch_size: int | None,
    ) -> None:
        """The `forms` leave the batch axis open, since empty batches fill up a short group."""
        self._loader = loader
        self._position = position
        self._forms = forms
        self._arrange = arrange
        self._static_batch_size = static_batch_size
        self._dtypes = [spec.dtype for form in forms.values() for spec in form.part_specs()]
        self._filler = [part for form in forms.values() for part in form.empty_parts()]
        by_samples = _GROUP_SAMPLES // loader.options["batch_size"]
        self._group = max(1, min(by_samples, _GROUP_BATCHES, _GROUP_PARTS // len(self._dtypes)))

    def dataset(self) -> Any:
        groups = tf.data.Dataset.range(1).flat_map(_plain(self._plan_pass))
        options = self._loader.options
        if options["threads"]:
            groups = groups.map(_plain(self._fetch_group), num_parallel_calls=options["threads"])
            if options["queue_size"]:
                groups = groups.prefetch(-(-options["queue_size"] // self._group))
            return groups.flat_map(_plain(self._ungroup))
        return groups.flat_map(_plain(lambda *at: self._ungroup(*self._fetch_group(*at))))

    # The graph.

    def _plan_pass(self, zero: Any) -> Any:
        """The first step of each group, with the pass's number, epoch and start."""
        *pass_id, steps = map(_scalar, call_python(self._begin, [zero], [tf.int64] * 4))
        repeated = (tf.data.Dataset.from_tensors(each).repeat() for each in pass_id)
        return tf.data.Dataset.zip((tf.data.Dataset.range(0, steps, self._group), *repeated))

    def _fetch_group(self, first: Any, number: Any, epoch: Any, start: Any) -> tuple[Any, ...]:
        dtypes = [tf.int64, tf.int64, *self._dtypes * self._group]
        group = call_python(self._read_group, [first, epoch, start], dtypes)
        return first, number, epoch, start, *group

    def _ungroup(
        self, first: Any, number: Any, epoch: Any, start: Any, read: Any, end: Any, *parts: Any
    ) -> Any:
        """The steps from `first` to `read` are in `parts`. Those up to `end` are fetched singly."""
        read, end, size = _scalar(read), _scalar(end), len(self._dtypes)

        def fetch(step: Any) -> Any:
            batch = call_python(self._read_batch, [step, number, epoch, start], self._dtypes)
            return self._element(self._assemble, batch)

        rest = tf.data.Dataset.range(read, end).map(_plain(fetch))
        elements = [
            tf.nest.flatten(self._element(Form.encode, parts[each : each + size]))
            for each in range(0, len(parts), size)
        ]
        encoded = tf.data.experimental.from_list(
            [tuple(tensor for tensor in element if tensor is not None) for element in elements]
        )
        # A map that assembled the batches would cost more than reading them.
        fetched = tf.data.experimental.from_variant(
            tf.data.experimental.to_variant(encoded), rest.element_spec
        )
        # Setting up a map takes milliseconds, even an empty one, unless take(0) hides it.
        return fetched.take(read - first).concatenate(rest.take(end - read))

    def _assemble(self, form: Form, parts: Sequence[Any]) -> Any:
        return form.with_samples(self._static_batch_size).assemble(parts)

    def _element(self, join: Callable[[Form, Sequence[Any]], Any], parts: Sequence[Any]) -> Any:
        remaining = iter(parts)
        return self._arrange(
            {
                name: join(form, list(itertools.islice(remaining, len(form.part_specs()))))
                for name, form in self._forms.items()
            }
        )

    # The callbacks. An epoch has 64 bits, and travels as an int64.

    def _begin(self, _: int) -> tuple[Any, ...]:
        number, epoch, start = pass_id = self._position.begin()
        steps = self._loader.steps_from(start)
        if steps == 0:
            self._position.finish(pass_id)
        return np.int64(number), np.uint64(epoch).view(np.int64), np.int64(start), np.int64(steps)

    def _parts_at(self, step: int, epoch: int, start: int) -> list[Array]:
        batch = self._loader.batch_at(epoch % 2**64, start, step)
        return [part for name in self._forms for part in parts_of(batch[name])]

    def _read_batch(self, step: int, number: int, epoch: int, start: int) -> list[Array]:
        if step == self._loader.steps_from(start) - 1:
            self._position.finish((number, epoch % 2**64, start))
        return self._parts_at(step, epoch, start)

    def _read_group(self, first: int, epoch: int, start: int) -> list[Any]:
        """The step at which reading stopped, that at which the group ends, and the parts.

        Some batches are left for their own turn: one that fails, so that its error costs no other;
        those past the memory limit; and the last of a pass that a peek must not finish.
        """
        steps = self._loader.steps_from(start)
        stop = min(first + self._group, steps - 1 if self._position.repeats(start) else steps)
        parts: list[Array] = []
        step, size_bytes = first, 0
        with contextlib.suppress(Exception):
            while step < stop and size_bytes < _GROUP_BYTES:
                batch = self._parts_at(step, epoch, start)
                size_bytes += sum([part.nbytes for part in batch])
                parts += batch
                step += 1
        filler = self._filler * (first + self._group - step)
        return [np.int64(step), np.int64(min(first + self._group, steps)), *parts, *filler]


def _scalar(tensor: Any) -> Any:
    tensor.set_shape(())
    return tensor
