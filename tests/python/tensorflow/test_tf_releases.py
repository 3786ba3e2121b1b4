"""What each release saved still resumes, and the examples of release 1 still run."""

import numpy as np
import pytest

from first_examples import KerasExamples, figures_in, long_while_current, printed_by
from saved_work import check_case, each_case


@each_case(needs="tensorflow")
def test_saved_work_resumes(case, tmp_path):
    check_case(case, tmp_path)


class TestFirstExamples(KerasExamples):
    def test_tf_constant(self, tmp_path):
        eager, session, size = printed_by(
            "tf_constant.py", tmp_path, "--entries", 50_000
        ).splitlines()
        places = np.unique(np.random.default_rng(0).integers(10_000 * 300 * 400, size=50_000))
        assert eager == f"eager: (10000, 300, 400) {(places % 7).sum()}.0"
        assert session == eager.replace("eager", "session")
        assert int(size.removeprefix("bytes in the GraphDef: ")) < 3000

    def test_tf_generator(self, tmp_path):
        assert printed_by("tf_generator.py", tmp_path, "--samples", 70).splitlines() == [
            "from the metadata alone: (70, 1, 40, 50) complex64",
            "squeezed: (70, 40, 50)",
            "the sum of all samples: shape (40, 50), 375 entries",
            "spectrum SparseTensorSpec(TensorShape([None, 1, 40, 50]), tf.complex64)",
            "position TensorSpec(shape=(None, 3), dtype=tf.float32, name=None)",
            "tokens RaggedTensorSpec(TensorShape([None, None]), tf.int64, 1, tf.int64)",
            "name TensorSpec(shape=(None,), dtype=tf.string, name=None)",
            "batches: 3",
        ]

    @long_while_current("tf_data_digits.py")
    def test_tf_data_digits(self, tmp_path):
        accuracies = figures_in(printed_by("tf_data_digits.py", tmp_path, "--epochs", 6))
        reference = accuracies.pop("arrays in memory")
        assert reference > 0.93
        names = ("spmap, map per batch", "spmap, map per sample")
        assert accuracies == pytest.approx(dict.fromkeys(names, reference), abs=0.02)
