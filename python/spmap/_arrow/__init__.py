"""Datasets as Arrow tables. Import it only when it is needed, since it imports pyarrow."""

from .._errors import make_error

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise make_error(ImportError, "this needs pyarrow: pip install 'spmap[parquet]'") from error
