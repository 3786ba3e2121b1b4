"""`spmap.convert`, the `spmap` command, and the formats that need h5py, zarr or pyarrow."""

from .. import _core
from .conversion import ConvertSummary, convert

__all__ = ["ConvertSummary", "convert"]

# By name, so that neither these modules nor their libraries are loaded until one is needed.
_core.register_importer("HDF5", f"{__name__}.importers", "import_hdf5")
_core.register_importer("parquet", f"{__name__}.importers", "import_parquet")
_core.register_importer("zarr", f"{__name__}.importers", "import_zarr")
_core.register_importer("arrow", f"{__name__}.importers", "import_arrow")
_core.register_exporter("h5ad", f"{__name__}.exporters", "export_h5ad", "require_h5py")
_core.register_exporter("parquet", f"{__name__}.exporters", "export_parquet", "require_pyarrow")
_core.register_exporter("arrow", f"{__name__}.exporters", "export_arrow", "require_pyarrow")
