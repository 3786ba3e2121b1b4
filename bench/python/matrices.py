"""A user's folder of matrices: reading it, what is derived from it, and its speed workloads."""

import math
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import scipy.sparse
from workloads import MIN_ROWS, Matrix, is_too_wide_to_repeat

import spmap

#: Files with other names, such as a README, are not taken for matrices.
SUFFIXES = (".npz", ".npy", ".h5ad", ".h5", ".mtx", ".libsvm", ".svm", ".tns", ".spmap")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

CELL_COUNTS, NORMALISED_CELLS = "cells*_counts", "cells*_lognorm"
WORD_COUNTS, WEIGHTED_WORDS = "text*_counts", "text*_tfidf"
DIGITS = "mnist"
DEFAULT_WORKLOAD_COUNT = 4


class BadMatrices(Exception):
    """The message names the file or folder, and what is wrong with it."""


def name_of(path: Path) -> str | None:
    """The file's name without its suffixes, or None if they are not those of a matrix."""
    if path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = path.with_suffix("")
    return path.stem if path.suffix.lower() in SUFFIXES else None


def read_file(path: Path) -> Matrix:
    """As canonical CSR with the file's value type, and each sample flattened."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They name the annotations that are left out.
        converted = Path(scratch) / "converted.spmap"
        try:
            spmap.convert(path, converted, sync=False)
        except (spmap.Error, ImportError, OSError, TypeError, ValueError) as error:
            message = str(error)
            raise BadMatrices(message if str(path) in message else f"{path}: {message}") from error
        x = spmap.open(converted).fields.get("x")
        if x is None or x.kind != "sparse" or len(x.shape) < 2:
            raise BadMatrices(f"{path}: holds no sparse matrix with two or more axes")
        if x.nnz == 0:
            raise BadMatrices(f"{path}: the matrix has no entries")
        matrix = x.reshape(-1, math.prod(x.shape[1:]))[:].to_scipy()
    # SciPy is faster, and its files are smaller, with 32-bit indices.
    index_type = scipy.sparse.get_index_dtype(maxval=max(matrix.nnz, *matrix.shape))
    arrays = matrix.data.copy(), matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    return scipy.sparse.csr_array(arrays, matrix.shape)


def log_normalised(counts: Matrix) -> Matrix:
    """log1p(10,000 * count / the row's sum), as float32."""
    result = counts.astype(np.float64)
    sums = np.repeat(result.sum(axis=1), np.diff(result.indptr))
    result.data = np.log1p(10_000 * result.data / np.where(sums == 0, 1, sums)).astype(np.float32)
    return result


def tf_idf(counts: Matrix) -> Matrix:
    from sklearn.feature_extraction.text import TfidfTransformer

    weighted = TfidfTransformer().fit_transform(counts.astype(np.float64))
    return scipy.sparse.csr_array(weighted).astype(np.float32).sorted_indices()


def derived_from(name: str, matrix: Matrix, path: Path) -> dict[str, Matrix]:
    for pattern, suffix, derive in (
        (CELL_COUNTS, "lognorm", log_normalised),
        (WORD_COUNTS, "tfidf", tf_idf),
    ):
        if fnmatchcase(name, pattern):
            if matrix.dtype.kind == "c" or not np.all(
                np.isfinite(matrix.data) & (matrix.data >= 0)
            ):
                raise BadMatrices(f"{path}: its name promises counts, but it has other values")
            return {name.removesuffix("counts") + suffix: derive(matrix)}
    return {}


def read_folder(folder: Path) -> dict[str, Matrix]:
    """The folder's matrices by name, each followed by the one that is derived from it, if any."""
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise BadMatrices(f"{folder}: {error.strerror}") from error
    matrices: dict[str, Matrix] = {}
    for path in paths:
        name = name_of(path)
        if name is None:
            print(f"Skipping {path}: not named like a matrix file", file=sys.stderr)
            continue
        matrix = read_file(path)
        found = {name: matrix, **derived_from(name, matrix, path)}
        if repeated := found.keys() & matrices.keys():
            raise BadMatrices(f"{path}: an earlier file gives a matrix named {min(repeated)} too")
        matrices |= found
    if not matrices:
        raise BadMatrices(f"{folder}: has no file that ends with one of {' '.join(SUFFIXES)}")
    return matrices


def default_workloads(matrices: Mapping[str, Matrix]) -> list[str]:
    """The largest counts of cells, normalised cells and weighted words, then the largest others."""
    names = sorted(matrices, key=lambda name: -matrices[name].nnz)
    names = [name for name in names if not is_too_wide_to_repeat(matrices[name])]
    kinds = (CELL_COUNTS, NORMALISED_CELLS, WEIGHTED_WORDS)
    chosen = []
    for kind in kinds:
        chosen += [name for name in names if fnmatchcase(name, kind)][:1]
    others = [n for n in names if not any(fnmatchcase(n, kind) for kind in (*kinds, WORD_COUNTS))]
    return (chosen + others)[:DEFAULT_WORKLOAD_COUNT]


def choose_workloads(matrices: Mapping[str, Matrix], names: Sequence[str] | None) -> list[str]:
    for name in names or ():
        if name not in matrices:
            raise BadMatrices(f"no matrix is named {name}; choose from {','.join(matrices)}")
        if is_too_wide_to_repeat(matrices[name]):
            raise BadMatrices(f"{name}: its rows are too long for batches of {MIN_ROWS}")
    return list(names or default_workloads(matrices))
