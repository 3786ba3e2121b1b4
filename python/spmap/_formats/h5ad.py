"""AnnData's .h5ad, from its oldest encoding on."""

from . import hdf5_arrays as arrays
from .hdf5_arrays import Node
from .hdf5_columns import Frame
from .hdf5_matrix import MatrixImport, matrix_shape
from .job import LABEL, SAMPLE_NAME, Job, name_list

_RAW_NAMES = ("raw", "raw/X", "raw.X")
_COLLECTIONS = ("layers", "obsm", "obsp", "varm", "varp", "uns")


def import_h5ad(job: Job, file: Node) -> None:
    matrices = _matrices(file)
    name = _choose_matrix(job, file, matrices)
    node = file[matrices[name]]
    layout = _layout(job, node)
    matrix = MatrixImport(job, "h5ad", _shape(job, node))
    _add_obs(job, file, matrix)
    if not name.startswith(("obsm/", "obsp/")):
        var = matrices[name].removesuffix("X") + "var" if matrices[name] in _RAW_NAMES else "var"
        _add_var(job, file.get(var), matrix)
    job.note_left_out("the elements", [key for key in _elements(file) if key != matrices[name]])

    if layout == "dense":
        matrix.import_dense(node)
    elif layout == "csr":
        matrix.import_csr(node)
    else:
        matrix.import_csc(node)


def _members(file: Node, collection: str) -> list[str]:
    node = file.get(collection)
    if node is None:
        return []
    return [f"{collection}/{key}" for key in node] if arrays.is_group(node) else [collection]


def _is_present(file: Node, path: str) -> bool:
    return path in file and arrays.text_of(file[path].attrs.get("encoding-type")) != "null"


def _elements(file: Node) -> list[str]:
    paths = [path for path in ("X", "raw/X", "raw.X") if _is_present(file, path)]
    for collection in _COLLECTIONS:
        members = _members(file, collection)
        paths += [collection] if collection == "uns" and members else members
    return paths


def _matrices(file: Node) -> dict[str, str]:
    """Their paths, by the names that --matrix takes."""
    paths = {}
    for path in _elements(file):
        if path in _RAW_NAMES:
            paths["raw"] = path
        elif path == "X" or path.startswith(("layers/", "obsm/", "obsp/")):
            short = path.removeprefix("layers/")
            paths[path if short in paths else short] = path
    return paths


def _choose_matrix(job: Job, file: Node, matrices: dict[str, str]) -> str:
    wanted = job.options.matrix or "X"
    for name, path in matrices.items():
        if wanted.strip("/") in (name, path) or {path, wanted} <= set(_RAW_NAMES):
            return name
    if not matrices and "obs" not in file:
        raise job.fault(f"is neither an .h5ad nor a 10x file; it holds {name_list(file)}")
    advice = f"choose one of {name_list(matrices)} with --matrix" if matrices else "it has no other"
    raise job.fault(f"has no matrix {wanted!r}; {advice}")


def _layout(job: Job, node: Node) -> str:
    if not arrays.is_group(node):
        return "dense"
    encoding = arrays.text_of(node.attrs.get("h5sparse_format", node.attrs.get("encoding-type")))
    if encoding not in ("csr", "csc", "csr_matrix", "csc_matrix"):
        raise job.fault(f"its encoding {encoding!r} is not that of a matrix", node.name)
    return encoding[:3]


def _shape(job: Job, node: Node) -> tuple[int, int]:
    if not arrays.is_group(node):
        return matrix_shape(job, node.name, arrays.checked_array(job, node, rank=2).shape)
    return matrix_shape(job, node.name, node.attrs.get("shape", node.attrs.get("h5sparse_shape")))


def _add_obs(job: Job, file: Node, matrix: MatrixImport) -> None:
    label = job.options.label
    if "obs" not in file:
        if label is not None and not job.options.aligns:
            raise job.fault(f"has no obs, and so no column {label!r}")
        return
    obs, rows = Frame(job, file["obs"]), matrix.shape[0]
    if label is not None:
        label = label if label in obs.column_names else label.removeprefix("obs/")
    if label is not None and (label in obs or not job.options.aligns):
        matrix.fields[LABEL] = obs.column(label).require_length(rows, "rows").as_labels()
    matrix.fields[SAMPLE_NAME] = obs.index().require_length(rows, "rows").as_names()
    job.note_left_out("the obs columns", [name for name in obs.column_names if name != label])


def _add_var(job: Job, node: Node, matrix: MatrixImport) -> None:
    if node is None:
        return
    var = Frame(job, node)
    matrix.column_names = var.index().require_length(matrix.shape[1], "columns").names()
    if (key := job.options.align_on) is not None:
        matrix.column_keys = var.column(key).require_length(matrix.shape[1], "columns").keys()
    job.note_left_out("the var columns", [name for name in var.column_names if name != key])
