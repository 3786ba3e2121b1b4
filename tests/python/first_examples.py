"""The examples of release 1, as format/golden keeps them."""

import contextlib
import io
import re

import pytest

from framework_support import ROOT, run_example

SOURCE = ROOT / "format/golden/release-1/source"


def long_while_current(name):
    """Marks a test as long while examples/ has the same file, which other tests run."""
    current = ROOT / "examples" / name
    is_same = current.exists() and current.read_bytes() == (SOURCE / "examples" / name).read_bytes()
    return pytest.mark.long if is_same else lambda test: test


def printed_by(name, folder, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        run_example(SOURCE / "examples" / name, folder, *arguments)
    return output.getvalue()


def figures_in(output):
    """Of the lines such as `name: 0.123`."""
    lines = re.findall(r"^([\w ,]+): (\d\.\d{3})$", output, re.MULTILINE)
    return {name: float(figure) for name, figure in lines}


class KerasExamples:
    """Tests for any backend."""

    @long_while_current("keras_images.py")
    def test_keras_images(self, tmp_path):
        import keras

        keras.utils.set_random_seed(0)
        assert printed_by("make_images.py", tmp_path, "--samples", 1100) == ""
        output = printed_by("keras_images.py", tmp_path, "--epochs", 4)
        assert "wrote <spmap.Field 'x': sparse float32 (1100, 3, 31, 31)> with a peak of " in output
        assert "dense it takes 13 MB\nthe same tensor from the matrix: True\n" in output
        assert "18/18" in output
        assert float(re.findall(r"accuracy: ([\d.]+)", output)[-1]) > 0.9

    @long_while_current("keras_sparse.py")
    def test_keras_sparse(self, tmp_path):
        import keras

        keras.utils.set_random_seed(0)
        sizes = ("--samples", 1000, "--features", 40, "--epochs", 4)
        output = printed_by("keras_sparse.py", tmp_path, *sizes)
        assert "25/25" in output
        assert figures_in(output)["accuracy on all samples"] > 0.85
