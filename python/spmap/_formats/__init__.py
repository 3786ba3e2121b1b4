"""`spmap.convert`, the `spmap` command, and the importers that need h5py or pyarrow."""

from .. import _core
from .conversion import ConvertSummary, convert

__all__ = ["ConvertSummary", "convert"]

# By name, so that neither the importers nor their libraries are loaded until one is needed.
_core.register_importer("HDF5", f"{__name__}.importers", "import_hdf5")
_core.register_importer("parquet", f"{__name__}.importers", "import_parquet")
