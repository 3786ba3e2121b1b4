"""AnnData in .h5ad or zarr, from its oldest encoding on."""

from . import hdf5_arrays as arrays
from .h5ad_keep import RAW_PATHS, Keeper, var_path_of
from .hdf5_arrays import Node
from .hdf5_columns import Frame
from .hdf5_import import MatrixImport, note_not_kept
from .hdf5_matrix import Matrix
from .job import LABEL, SAMPLE_NAME, Job, name_list

_COLLECTIONS = ("layers", "obsm", "obsp", "varm", "varp", "uns")


def import_anndata(job: Job, file: Node, format: str) -> None:
    """`format` is "h5ad" or "zarr"."""
    for group in (*_COLLECTIONS, "obs", "var", "raw/var", "raw/varm"):
        if group in file:
            arrays.refuse_numbered_members(job, file[group])
    elements = _elements(file)
    path = _choose_matrix(job, file, _matrices(elements), format)
    if path is None:
        shape = (len(Frame(job, file["obs"]).index()), len(Frame(job, file["var"]).index()))
        target = MatrixImport(job, format, shape)
    else:
        matrix = Matrix.of_anndata(job, file[path])
        target = MatrixImport(job, format, matrix.shape, matrix)
    label = _add_obs(job, file, target)
    var_path = var_path_of(path)
    if var_path is not None and var_path in file:
        _add_var(job, Frame(job, file[var_path]), target)
    if job.options.keep:
        Keeper(job, file, target, path, label).add_what_is_named(elements)
    else:
        for what, frame_path, used in (
            ("obs", "obs", label),
            ("var", var_path, job.options.align_on),
        ):
            if frame_path is not None and frame_path in file:
                names = Frame(job, file[frame_path]).column_names
                note_not_kept(job, f"the {what} columns", [name for name in names if name != used])
        note_not_kept(job, "the elements", [each for each in elements if each != path])
    target.run()


def _members(file: Node, collection: str) -> list[str]:
    node = file.get(collection)
    if node is None or arrays.encoding_of(node) == "null":
        return []
    return [f"{collection}/{key}" for key in node] if arrays.is_group(node) else [collection]


def _is_present(file: Node, path: str) -> bool:
    return path in file and arrays.encoding_of(file[path]) != "null"


def _elements(file: Node) -> list[str]:
    paths = [path for path in ("X", *RAW_PATHS) if _is_present(file, path)]
    for collection in _COLLECTIONS:
        members = _members(file, collection)
        paths += [collection] if collection == "uns" and members else members
    return paths


def _matrices(elements: list[str]) -> dict[str, str]:
    """Their paths, by the names that --matrix takes."""
    paths = {}
    for path in elements:
        if path in RAW_PATHS:
            paths["raw"] = path
        elif path == "X" or path.startswith(("layers/", "obsm/", "obsp/")):
            short = path.removeprefix("layers/")
            paths[path if short in paths else short] = path
    return paths


def _choose_matrix(job: Job, file: Node, matrices: dict[str, str], format: str) -> str | None:
    """Its path, or None for an X that is absent, which --keep allows."""
    wanted = job.options.matrix or "X"
    for name, path in matrices.items():
        if wanted.strip("/") in (name, path) or {path, wanted} <= {"raw", *RAW_PATHS}:
            return path
    if not matrices and "obs" not in file:
        what = "is no AnnData" if format == "zarr" else "is neither an .h5ad nor a 10x file"
        raise job.fault(f"{what}; it holds {name_list(file)}")
    if job.options.keep and job.options.matrix is None and "obs" in file and "var" in file:
        return None
    advice = f"choose one of {name_list(matrices)} with --matrix" if matrices else "it has no other"
    raise job.fault(f"has no matrix {wanted!r}; {advice}")


def _add_obs(job: Job, file: Node, target: MatrixImport) -> str | None:
    """Returns the column that --label names."""
    label = job.options.label
    if "obs" not in file:
        if label is not None and not job.options.aligns:
            raise job.fault(f"has no obs, and so no column {label!r}")
        return None
    obs, rows = Frame(job, file["obs"]), target.shape[0]
    if label is not None:
        label = label if label in obs.column_names else label.removeprefix("obs/")
    if label is not None and (label in obs or not job.options.aligns):
        target.fields[LABEL] = obs.column(label).require_length(rows, "rows").as_labels()
    target.fields[SAMPLE_NAME] = obs.index().require_length(rows, "rows").as_names()
    return label


def _add_var(job: Job, var: Frame, target: MatrixImport) -> None:
    target.column_names = var.index().require_length(target.shape[1], "columns").names()
    if (key := job.options.align_on) is not None:
        target.add_entry(key, var.column(key).require_length(target.shape[1], "columns").keys())
