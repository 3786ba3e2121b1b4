"""10x Genomics .h5. It stores features x cells as csc, which is cells x features as csr."""

import itertools

import numpy as np

from .._types import Array
from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .hdf5_columns import Column
from .hdf5_import import MatrixImport, note_not_kept
from .hdf5_matrix import Matrix, matrix_shape
from .job import SAMPLE_NAME, Job, name_list

# Names before ids, each as of Cell Ranger 3 and before it.
_NAME_PATHS = ("features/name", "gene_names", "features/id", "genes")
# What `align_on` may name, in scanpy's words and in Cell Ranger's.
_IDS = ("gene_ids", "id")
_TYPES = ("feature_types", "feature_type")
_SCANPY_NAMES = {"id": "gene_ids", "feature_type": "feature_types"}
_MATRIX_MEMBERS = ("data", "indices", "indptr", "shape", "barcodes", "features", *_NAME_PATHS)


def is_10x(file: Node) -> bool:
    return "obs" not in file and bool(_matrix_groups(file))


def import_10x(job: Job, file: Node) -> None:
    group = _choose_group(job, file)
    sizes = arrays.read_integers(job, arrays.open_array(job, group, "shape"), 0, 3)
    features, cells = matrix_shape(job, group.name, sizes)

    def feature_column(path: str, default: str | None = None) -> list[str]:
        if path not in group and default is not None:
            return [default] * features
        column = Column(job, arrays.open_array(job, group, path))
        return column.require_length(features, "features").names()

    listed = [path for path in _NAME_PATHS if path in group]
    names = feature_column(listed[0]) if listed else []
    key = job.options.align_on
    if (
        not job.options.keep
        and key not in _IDS
        and any(feature_column(path) != names for path in listed[1:])
    ):
        job.sink.note_left_out("the feature ids (columns have the features' names; see --keep)")
    keep = np.ones(features, bool)
    types = feature_column("features/feature_type", "Gene Expression")
    if job.options.feature_type is not None:
        keep &= _select(job, "type", types, job.options.feature_type)
    elif len(set(types)) > 1 and key not in _TYPES and not job.options.keep:
        job.sink.note_left_out("which type each feature has (see --keep)")
    if job.options.matrix not in (None, group.name[1:]):
        keep &= _select(job, "genome", feature_column("features/genome"), str(job.options.matrix))

    kept_names = [name for name, wanted in zip(names, keep, strict=False) if wanted]
    job.note_left_out("the groups", [other for other in file if other != group.name[1:]])
    matrix = Matrix(job, group, "csr", (cells, features))
    target = MatrixImport(job, "10x", (cells, int(keep.sum())), matrix, column_names=kept_names)
    target.wanted_columns = None if keep.all() else keep
    for name, path in (_paths_to_keep(job, group) if job.options.keep else {}).items():
        column = Column(job, group[path]).require_length(features, "features")
        is_text = arrays.holds_text(column.dtype)
        items = (
            list(itertools.compress(column.names(), keep))
            if is_text
            else column.read(0, features)[keep]
        )
        target.add_entry(name, items)
    if key is not None:
        keys = types if key in _TYPES else feature_column(_key_path(job, group, key))
        target.add_entry(key, list(itertools.compress(keys, keep)))
    if "barcodes" in group:
        barcodes = Column(job, arrays.open_array(job, group, "barcodes"))
        target.fields[SAMPLE_NAME] = barcodes.require_length(cells, "cells").as_names()
    target.run()


def _paths_to_keep(job: Job, group: Node) -> dict[str, str]:
    """The lists that --keep names, by what scanpy calls them. It notes the rest as left out."""
    paths = {"gene_ids": "genes"} if "genes" in group else {}
    unkept = [member for member in group if member not in _MATRIX_MEMBERS]
    for member, node in group.get("features", {}).items():
        if member in ("name", "_all_tag_keys"):
            continue
        is_list = arrays.is_array(node) and node.shape == (group["shape"][0],)
        if is_list and (arrays.holds_text(node.dtype) or node.dtype.kind in "biuf"):
            paths[_SCANPY_NAMES.get(member, member)] = f"features/{member}"
        else:
            unkept.append(f"features/{member}")
    job.note_left_out("the elements", unkept)
    job.note_left_out("the file's attributes", list(group.file.attrs))
    wanted: set[str] = set()
    for given in job.options.keep:
        name = given.removeprefix("var/")
        name = _SCANPY_NAMES.get(name, name)
        if given in ("all", "var"):
            wanted.update(paths)
        elif name in paths:
            wanted.add(name)
        elif given != "obs":  # Cells have only their barcodes.
            cause = f"has no {given!r} to keep; its features have {name_list(paths)}"
            job.sink.note_unknown_keep(given, cause)
    key = job.options.align_on or ""
    used = {*wanted, _SCANPY_NAMES.get(key, key)}
    note_not_kept(job, "the features' lists", [name for name in paths if name not in used])
    return {name: path for name, path in paths.items() if name in wanted}


def _key_path(job: Job, group: Node, key: str) -> str:
    for path in ("features/id", "genes") if key in _IDS else (f"features/{key}",):
        if path in group:
            return path
    raise job.fault(f"has no {key!r} to align on; 10x features have 'gene_ids' and 'feature_types'")


def _matrix_groups(file: Node) -> list[str]:
    return [
        key
        for key, node in file.items()
        if arrays.is_group(node) and "indptr" in node and ("barcodes" in node or "shape" in node)
    ]


def _choose_group(job: Job, file: Node) -> Node:
    """Cell Ranger 3 has one group for all genomes; before that, each had its own."""
    groups, genome = _matrix_groups(file), job.options.matrix
    if not groups:
        raise job.fault(f"is no 10x matrix; it holds {name_list(file)}")
    if genome in groups:
        return file[genome]
    if "matrix" in groups:
        return file["matrix"]
    if genome is None and len(groups) == 1:
        return file[groups[0]]
    cause = "holds several genomes" if genome is None else f"has no genome {genome!r}"
    raise job.fault(f"{cause}; choose one of {name_list(groups)} with --matrix")


def _select(job: Job, what: str, labels: list[str], wanted: str) -> Array:
    others = sorted(set(labels) - {wanted})
    if wanted not in labels:
        cause = f"has no features of the {what} {wanted!r}; its {what}s are {name_list(others)}"
        raise job.fault(cause)
    job.note_left_out(f"features of the {what}", others)
    return np.array([label == wanted for label in labels])
