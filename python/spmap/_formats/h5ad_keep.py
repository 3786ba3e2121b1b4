"""What --keep adds of an AnnData in .h5ad or zarr."""

from collections.abc import Iterator
from functools import partial

from .. import _core
from .._anndata_fields import (
    LATER_OBSP,
    RAW,
    VARP,
    Columns,
    Element,
    LeftOut,
    add_elements,
    column_data_of,
    empty_pairs,
)
from .._hinted_columns import CannotKeep, storable_dtype
from .._sample_fields import SampleField
from .._schema import FieldSchema
from . import hdf5_arrays as arrays
from .h5ad_uns import graphs_in_uns, read_uns, uns_keys
from .hdf5_arrays import Node
from .hdf5_columns import Column, Frame, is_column, open_column
from .hdf5_import import MatrixImport, note_not_kept
from .hdf5_matrix import SPARSE_ENCODINGS, Matrix, dense_field
from .job import LABEL, SAMPLE_NAME, TENSOR, Job, name_list

RAW_PATHS = ("raw/X", "raw.X")
_COLLECTIONS = ("obs", "var", "layers", "obsm", "obsp", "varm", "varp", "uns")
_TOP_LEVEL = (*_COLLECTIONS, "X", "raw", "raw.X", "raw.var", "raw.varm")


def var_path_of(matrix_path: str | None) -> str | None:
    """That of the frame which describes a matrix's columns, if one does."""
    if matrix_path in RAW_PATHS:
        return f"{matrix_path[:-1]}var"
    return None if (matrix_path or "").startswith(("obsm/", "obsp/")) else "var"


def _selects(name: str, path: str) -> bool:
    is_its_collection = name in _COLLECTIONS and path.startswith(f"{name}/")
    return name == "all" or is_its_collection or path in (name, f"obs/{name}", f"var/{name}")


class Keeper:
    """Adds to an import. "var" and "varm" are those of the matrix that becomes the tensor."""

    def __init__(
        self, job: Job, file: Node, target: MatrixImport, matrix_path: str | None, label: str | None
    ) -> None:
        self._job = job
        self._file = file
        self._target = target
        self._matrix_path = matrix_path
        self._var_path = var_path_of(matrix_path)
        self._label = label
        self._samples = target.shape[0]
        self._old_graphs = graphs_in_uns(file, self._samples)
        self._left_out = LeftOut()
        self._kept: set[str] = set()

    def add_what_is_named(self, elements: list[str]) -> None:
        """`elements` has the paths of the file's matrices, among others."""
        job, target = self._job, self._target
        raw_path = next((path for path in RAW_PATHS if path in elements), None)
        self._choose(["X"] * ("X" in elements) + [RAW] * (raw_path is not None))
        if target.matrix is not None and target.matrix.layout != "csr":
            target.hints["layout"] = target.matrix.layout
        self._describe_tensor()
        raw = {} if raw_path in (None, self._matrix_path) else self._raw(str(raw_path))
        self._add_obs([TENSOR, job.options.source_field or TENSOR, *raw])
        add_elements(target.fields, self._matrices(), self._left_out)
        target.fields |= raw | empty_pairs(self._appended_to())
        for key in self._kept_keys("varp"):
            self._left_out.add(f"varp/{key}", VARP)
        target.attributes = read_uns(
            job, self._file, self._kept_keys("uns"), self._old_graphs.values(), self._left_out
        )
        for key in self._file:
            if key not in _TOP_LEVEL:
                self._left_out.add(key, "no part of an AnnData")
        for phrase in self._left_out.phrases():
            job.sink.note_left_out(phrase)

    def _keys(self, path: str | None) -> list[str]:
        """Those of a frame or a collection, which before anndata 0.7 may be records."""
        node = None if path is None else self._file.get(path)
        moved = list(self._old_graphs) if path == "obsp" else []
        if path is None or node is None:
            return moved
        if path == "uns":
            return uns_keys(self._job, self._file)
        if path.endswith(("obs", "var")):
            return Frame(self._job, node).all_column_names
        return [*(node if arrays.is_group(node) else node.dtype.names or ()), *moved]

    def _place_of(self, collection: str) -> str | None:
        if collection not in ("var", "varm"):
            return collection
        return self._var_path and self._var_path + collection.removeprefix("var")

    def _kept_keys(self, collection: str) -> list[str]:
        keys = self._keys(self._place_of(collection))
        return [key for key in keys if f"{collection}/{key}" in self._kept]

    def _choose(self, matrices: list[str]) -> None:
        job = self._job
        obs, var = self._keys("obs"), self._keys(self._var_path)
        elements = matrices + [
            f"{collection}/{key}"
            for collection in _COLLECTIONS[2:]
            for key in self._keys(self._place_of(collection))
        ]
        paths = [f"obs/{key}" for key in obs] + [f"var/{key}" for key in var] + elements
        for name in job.options.keep:
            selected = [path for path in paths if _selects(name, path)]
            self._kept.update(selected)
            if not selected and name not in ("all", *_COLLECTIONS):
                job.sink.note_unknown_keep(
                    name,
                    f"has no {name!r} to keep. Its obs columns are {name_list(obs)}; its var "
                    f"columns {name_list(var)}; its elements {name_list(elements)}",
                )
        tensor = RAW if self._matrix_path in RAW_PATHS else self._matrix_path
        used = {*self._kept, tensor, f"obs/{self._label}", f"var/{job.options.align_on}"}
        if self._var_path != "var" and "X" not in self._kept:
            elements += [name for name in ("var", "varm") if self._keys(name)]
        note_not_kept(job, "the obs columns", [key for key in obs if f"obs/{key}" not in used])
        note_not_kept(job, "the var columns", [key for key in var if f"var/{key}" not in used])
        note_not_kept(job, "the elements", [path for path in elements if path not in used])

    def _describe_tensor(self) -> None:
        if self._var_path is None or self._var_path not in self._file:
            return
        target, var = self._target, Frame(self._job, self._file[self._var_path])
        if var.index_name is not None:
            target.hints["column_index_name"] = var.index_name
        kept = self._entries(
            self._var_path, target.shape[1], self._kept_keys("var"), self._kept_keys("varm")
        )
        # Nullable integers would be floats, on which nothing can be aligned.
        keys = {
            name: key
            for name, key in target.entries.items()
            if name not in kept or "nullable" in kept[name].hints
        }
        target.entries = kept | keys

    def _entries(
        self, var_path: str, columns: int, var_keys: list[str], varm_keys: list[str]
    ) -> dict[str, SampleField]:
        var, parent = Frame(self._job, self._file[var_path]), var_path.removesuffix("var")
        elements = [
            Element("var", key, partial(var.field, key, columns, "columns", is_entry=True), parent)
            for key in var_keys
        ]
        for key in varm_keys:
            open_entry = partial(self._annotation, f"{var_path}m", key, columns, "columns")
            elements.append(Element("varm", key, open_entry, parent))
        entries: dict[str, SampleField] = {}
        add_elements(entries, elements, self._left_out)
        return entries

    def _add_obs(self, reserved: list[str]) -> None:
        if "obs" not in self._file:
            return
        fields, obs = self._target.fields, Frame(self._job, self._file["obs"])
        if obs.index_name is not None:
            fields[SAMPLE_NAME].hints["index_name"] = obs.index_name
        if obs.index().has_gaps():
            self._left_out.add_type("obs_names", "missing names, which become empty")
        keys = self._kept_keys("obs")
        if LABEL in fields and self._label is not None:
            fields[LABEL].hints = obs.column(self._label).category_hints()
            keys = [key for key in keys if not key == self._label == LABEL]
        elements = [
            Element("obs", key, partial(obs.field, key, self._samples, "rows")) for key in keys
        ]
        add_elements(fields, elements, self._left_out, reserved)

    def _raw(self, path: str) -> dict[str, SampleField]:
        try:
            return {RAW: self._with_own_columns(path)} if RAW in self._kept else {}
        except CannotKeep as cause:
            self._left_out.add(RAW, str(cause))
            return {}

    def _matrices(self) -> Iterator[Element]:
        for collection in ("layers", "obsm", "obsp"):
            for key in self._kept_keys(collection):
                path = f"{collection}/{key}"
                if path == self._matrix_path:
                    continue
                if collection == "layers":
                    yield Element(collection, key, partial(self._layer, path))
                elif collection == "obsm":
                    opened = partial(self._annotation, collection, key, self._samples, "rows")
                    yield Element(collection, key, opened)
                elif self._is_whole_dataset():
                    place = self._old_graphs.get(key, path)
                    yield Element(collection, key, partial(self._sparse, place))
                else:
                    self._left_out.add(path, LATER_OBSP)
        if "X" in self._kept and self._matrix_path != "X":
            open_x = self._layer if self._var_path == "var" else self._with_own_columns
            yield Element("layers", "X", partial(open_x, "X"))

    def _is_whole_dataset(self) -> bool:
        sink = self._job.sink
        if not sink.is_last_input:
            sink.state["has_several_inputs"] = True
        return not (
            sink.state.get("has_several_inputs") or sink.appends or self._job.options.aligns
        )

    def _appended_to(self) -> dict[str, FieldSchema]:
        """Aligning fills in what an input lacks, and then there is no need of them."""
        sink = self._job.sink
        if not sink.appends or sink.earlier is None or self._job.options.aligns:
            return {}
        fields = (_core.Field(sink.earlier, name) for name in sink.earlier.names)
        return {each.name: FieldSchema(each.kind, each.shape[1:], each.dtype) for each in fields}

    def _layer(self, path: str) -> SampleField:
        field = self._sparse(path)
        if self._var_path == "var":
            self._require_width(path, field, self._target.shape[1])
            field.column_names = self._target.column_names
        elif "var" in self._file:
            field.column_names = Frame(self._job, self._file["var"]).index().names()
            self._require_width(path, field, len(field.column_names))
        return field

    def _require_width(self, path: str, field: SampleField, columns: int) -> None:
        if (width := field.schema.sample_shape[0]) != columns:
            raise self._job.fault(f"has {width} columns, but there are {columns}", f"/{path}")

    def _with_own_columns(self, path: str) -> SampleField:
        field, var_path = self._sparse(path), str(var_path_of(path))
        if var_path not in self._file:
            return field
        var, columns = Frame(self._job, self._file[var_path]), field.schema.sample_shape[0] or 0
        field.column_names = var.index().require_length(columns, "columns").names()
        if var.index_name is not None:
            field.hints["column_index_name"] = var.index_name
        entries = self._entries(var_path, columns, self._keys(var_path), self._keys(f"{var_path}m"))
        field.column_data = column_data_of(entries, columns)
        return field

    def _sparse(self, path: str, count: int | None = None, what: str = "rows") -> SampleField:
        node = self._file[path]
        if not arrays.is_group(node):
            storable_dtype(node.dtype)
            if len(node.shape or ()) != 2:
                raise CannotKeep("arrays that are no matrix")
        elif (encoding := arrays.encoding_of(node)) not in SPARSE_ENCODINGS:
            is_awkward = encoding == "awkward-array"
            raise CannotKeep("awkward arrays" if is_awkward else f"the encoding {encoding!r}")
        matrix = Matrix.of_anndata(self._job, node)
        self._require_rows(node, matrix.shape[0], self._samples if count is None else count, what)
        field = matrix.sorted_rows()
        if matrix.layout != "csr":
            field.hints["layout"] = matrix.layout
        return field

    def _require_rows(self, node: Node, rows: int, count: int, what: str) -> None:
        if rows != count:
            raise self._job.fault(f"has {rows} rows, but there are {count} {what}", node.name)

    def _annotation(self, place: str, key: str, count: int, what: str) -> SampleField | Columns:
        """A member of obsm, which has an item for each of the rows, or of varm."""
        job, collection, is_entry = self._job, self._file[place], what == "columns"
        if not arrays.is_group(collection):
            column = Column(job, arrays.checked_array(job, collection), key)
            return column.require_length(count, what).as_field()
        node = collection[key]
        if arrays.encoding_of(node) == "dataframe":
            frame = Frame(job, node)
            return Columns(
                [
                    (name, partial(frame.field, name, count, what, is_entry=is_entry))
                    for name in frame.all_column_names
                ]
            )
        if is_column(node):
            return open_column(job, node).require_length(count, what).as_field(is_entry=is_entry)
        if arrays.is_group(node) or not node.shape:
            return self._sparse(f"{place}/{key}", count, what)
        self._require_rows(node, node.shape[0], count, what)
        if is_entry:
            job.require_in_memory(node.name, node.size * node.dtype.itemsize)
        return dense_field(job, arrays.checked_array(job, node, len(node.shape)))
