"""Takes up the work that a release saved: loader states, checkpoints, pickles and exports.

Each line of format/golden/release-N/cases.jsonl is a case. `save` is the expression that gave
`saved` in that release. `resume` is one that goes on from `saved`, and `result` is what it gave
there. The expressions use the names of `vocabulary`, whose meaning must therefore stay. Release 1
runs this module too, for compatibility/make_cases.py.
"""

import base64
import contextlib
import dataclasses
import itertools
import json
import pickle
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest

import spmap
from versions import is_at_least

GOLDEN = Path(__file__).resolve().parents[2] / "format/golden"
#: A pickle holds absolute paths. These lead to the current folder on any machine.
HERE = "/proc/self/cwd/"


def after(steps, batches):
    """`batches`, once so many were taken. With None, after a whole loop."""
    list(itertools.islice(batches, steps))
    return batches


def loaded(batches, state):
    batches.load_state_dict(state)
    return batches


def epochs(batches, count=2):
    """What the next loops give."""
    return [[plain(batch) for batch in batches] for _ in range(count)]


def ids(batches):
    """The samples in each batch of the next two loops."""
    return [[batch["id"].tolist() for batch in batches] for _ in range(2)]


def plain(value):
    """What JSON can hold of a batch, a field or a dataset."""
    if isinstance(value, spmap.Dataset):
        return {"attrs": value.attrs, "fields": plain(value.fields)}
    if isinstance(value, spmap.Field):
        return described_field(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, spmap.SparseBatch):
        return plain([value.shape, value.indptr, value.indices, value.values])
    if hasattr(value, "to_dense"):  # Any tensor of PyTorch.
        return value.to_dense().tolist()
    if hasattr(value, "numpy"):
        return value.numpy().tolist()
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and value != value:
        return "NaN"
    return value.hex() if isinstance(value, bytes) else value


def described_field(field):
    names = {"columns": field.column_names, "categories": field.category_names}
    names["column_data"] = dict(getattr(field, "column_data", {}))  # Release 1 has none.
    described = {"form": f"{field.kind} {field.dtype} {field.shape}", "samples": field[:]}
    return plain(described | {key: value for key, value in names.items() if value})


def described_frame(frame):
    def type_of(column):
        if column.dtype == "category":
            return plain([column.cat.ordered, column.cat.categories])
        return "text" if column.dtype in ("object", "str") else str(column.dtype)

    columns = {
        name: [type_of(column), column.astype(object).fillna("missing").map(str).tolist()]
        for name, column in frame.items()
    }
    return {"index": plain([frame.index.name, frame.index]), "columns": columns}


def described_study(study):
    """An AnnData, with all the types that hints restore."""

    def described(part):
        if hasattr(part, "columns"):
            return described_frame(part)
        if isinstance(part, Mapping):
            return {key: described(item) for key, item in part.items() if key is not None}
        if hasattr(part, "toarray"):
            return [part.format, str(part.dtype), plain(part.toarray())]
        return ["dense", str(part.dtype), plain(part)] if hasattr(part, "ndim") else part

    parts = ("X", "obs", "var", "layers", "obsm", "obsp", "varm", "uns")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        result = {part: described(getattr(study, part)) for part in parts}
        return result | {"raw": study.raw and [described(study.raw.X), described(study.raw.var)]}


def left_out_of_anndata(data):
    with pytest.warns(UserWarning, match="leaves out"):
        study = data.to_anndata()
    return [name for name in data.fields if name.startswith("obsp/") and name[5:] not in study.obsp]


def arrow_metadata(data):
    """Of the stream. Column data is a file of spmap's, whose bytes may change."""

    def decoded(metadata):
        return {
            key.decode(): key == b"spmap.column_data" or json.loads(value)
            for key, value in metadata.items()
            if key.startswith(b"spmap")
        }

    schema = data.to_arrow().schema
    columns = {column.name: [str(column.type), decoded(column.metadata)] for column in schema}
    return {"schema": decoded(schema.metadata), "columns": columns}


def converted(source, target="converted.spmap", **options):
    spmap.convert(source, target, sync=False, **options)
    return spmap.open(target)


def appended(path, data, **options):
    with spmap.Writer(path, append=True, sync=False, **options) as writer:
        writer.extend(data)
    return spmap.open(path)


def updated(path, *arguments, **options):
    spmap.update(path, *arguments, **options)
    return spmap.open(path)


def stateful(batches, workers=0):
    torchdata = pytest.importorskip("torchdata.stateful_dataloader")
    with warnings.catch_warnings(action="ignore"):  # Of its own deprecated calls.
        return torchdata.StatefulDataLoader(batches, batch_size=None, num_workers=workers)


def fit_with_lightning(batches, saved=None, *, stop=None):
    """The epoch and samples of each step; or with `stop`, the checkpoint after so many steps."""
    import torch

    lightning = pytest.importorskip("lightning.pytorch")
    steps, path = [], Path("lightning.ckpt")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.0)

        def training_step(self, batch):
            steps.append([self.current_epoch, batch.tolist()])
            return self.weight.sum()

        def on_train_batch_end(self, *_):
            if len(steps) == stop:
                self.trainer.save_checkpoint(path)

    if saved:
        path.write_bytes(saved)
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, **dict.fromkeys(quiet, False))
        trainer.fit(Model(), batches, ckpt_path=path if saved else None)
    return steps if stop is None else path.read_bytes()


def tf_checkpoint(iterator):
    """Its files, as one pickle."""
    import tensorflow as tf

    tf.train.Checkpoint(iterator=iterator).write("iterator")
    return pickled({path.name: path.read_bytes() for path in Path().glob("iterator.*")})


def tf_restored(iterator, files, steps):
    """The next batches after the checkpoint."""
    import tensorflow as tf

    for name, content in pickle.loads(files).items():
        Path(name).write_bytes(content)
    tf.train.Checkpoint(iterator=iterator).read("iterator").assert_consumed()
    return plain(list(itertools.islice(iterator, steps)))


def pickled(value):
    # NumPy 1 cannot read the arrays of NumPy 2 in later protocols.
    return pickle.dumps(value, protocol=4)


def vocabulary():
    functions = (after, loaded, epochs, ids, plain, described_study, pickled)
    functions += (arrow_metadata, converted, appended, updated, stateful, fit_with_lightning)
    functions += (left_out_of_anndata, tf_checkpoint, tf_restored)
    names = {function.__name__: function for function in functions}
    names |= {"np": np, "spmap": spmap, "dataclasses": dataclasses, "unpickled": pickle.loads}
    names |= {name: spmap.open(f"{HERE}{name}.spmap") for name in ("a", "b", "folder")}
    return names | {"HERE": HERE}


def evaluate(expression, files, folder, **names):
    """Works in `folder`, on a copy of the files. A warning to the caller is an error."""
    shutil.copytree(files, folder)
    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning, module="saved_work|<string>")
        return eval(expression, vocabulary() | names)


def encoded(saved):
    """A state is stored as JSON, and bytes as a string in Base64."""
    return base64.b64encode(saved).decode() if isinstance(saved, bytes) else saved


def decoded(saved):
    return base64.b64decode(saved) if isinstance(saved, str) else saved


def each_case(needs):
    """Parametrizes a test with the cases of every release that need this framework, or none."""
    cases = [
        pytest.param(case | {"files": path.with_name("files")}, id=f"{path.parent.name}: {name}")
        for path in sorted(GOLDEN.glob("release-*/cases.jsonl"))
        for case in map(json.loads, path.read_text().splitlines())
        if case["needs"] == needs and (name := case["name"])
    ]
    assert cases
    return pytest.mark.parametrize("case", cases)


def assert_same(found, expected, *, may_have_more=False):
    """Only floats may differ, by as much as the arithmetic of views may."""
    if isinstance(expected, dict):
        is_same = found.keys() >= expected.keys() if may_have_more else [*found] == [*expected]
        parts = ((found[key], expected[key]) for key in expected)
    elif isinstance(expected, list):
        is_same, parts = len(found) == len(expected), zip(found, expected, strict=True)
    else:
        near = pytest.approx(expected, 1e-6) if isinstance(expected, float) else expected
        is_same, parts = found == near, ()
    try:
        assert is_same, "they differ"
        for pair in parts:
            assert_same(*pair, may_have_more=may_have_more)
    except AssertionError as error:
        error.add_note(f"found {found!r:.200}, expected {expected!r:.200}")
        raise


def check_case(case, folder):
    saved = decoded(case["saved"])
    if isinstance(saved, bytes) and b"numpy._core" in saved and not is_at_least("numpy", "1.26.1"):
        pytest.skip("needs numpy 1.26.1 to unpickle an array of NumPy 2")
    result = evaluate(case["resume"], case["files"], folder / "resume", saved=saved)
    assert_same(plain(result), case["result"])
    # A state holds defaults and hashes that no order of so few samples would show.
    if isinstance(saved, dict):
        saved_now = evaluate(case["save"], case["files"], folder / "save")
        assert_same(plain(saved_now), saved, may_have_more=True)
