"""Lets HDF5 write to an open file, and never see a write fail.

After a failed write HDF5 cannot close its objects, and may crash the process. In h5py's callbacks,
the exception of a signal handler is such a failure too. So errors are held back until the file is
closed, and the work is done on a thread of its own, where Python runs no handler.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, BinaryIO

import h5py

_REPORT_SECONDS = 0.1


class Hdf5Output:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._failure: BaseException | None = None
        self._progress = (0, 0)

    def run(self, write: Callable[[Any], None], report: Callable[[int, int], None]) -> None:
        """Calls `write` with the HDF5 file. `report` gets the progress, on this thread."""
        with ThreadPoolExecutor(1) as pool:
            try:
                writing = pool.submit(self._open_and_write, write)
                while not wait([writing], _REPORT_SECONDS).done:
                    report(*self._progress)
            except BaseException as error:
                self._failure = error
                raise
        self.check()
        writing.result()

    def _open_and_write(self, write: Callable[[Any], None]) -> None:
        with h5py.File(self, "w") as file:
            write(file)

    def set_progress(self, done: int, total: int) -> None:
        self._progress = done, total

    def check(self) -> None:
        """Raises what has gone wrong, if anything. Call it often, between HDF5's calls."""
        if self._failure is not None:
            raise self._failure

    def _attempt(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            self._failure = self._failure or error
            return 0

    # What h5py calls. A buffered file may write in any of them.

    def read(self, size: int) -> bytes:
        return self._attempt(self._file.read, size) or b""

    def write(self, data: Any) -> Any:
        return self._attempt(self._file.write, data)

    def seek(self, offset: int, whence: int = 0) -> Any:
        return self._attempt(self._file.seek, offset, whence)

    def tell(self) -> Any:
        return self._attempt(self._file.tell)

    def truncate(self, size: int) -> Any:
        return self._attempt(self._file.truncate, size)

    def flush(self) -> None:
        self._attempt(self._file.flush)
