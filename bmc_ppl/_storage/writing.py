"""Replace a file with NetCDF, whole or not at all.

Once a write fails, HDF5 crashes the process. Building the file in memory would avoid that, but double a
large trace. So HDF5 writes to disk through a `Draft`, which never shows it a failure.
"""

import errno
import io
import os
import tempfile
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Thread
from typing import Any

import xarray as xr


class Draft(io.RawIOBase):
    """A file that goes on in memory after a failed write, and keeps the ``error`` for later."""

    def __init__(self, file: io.FileIO) -> None:
        self.file: io.FileIO | io.BytesIO = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = data = memoryview(data).cast("B")
        while rest:
            try:
                rest = rest[self.file.write(rest) :]
            except OSError as error:
                self._fail(error)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return self.file.truncate(size)
        except OSError as error:
            self._fail(error)
            return self.file.truncate(size)

    def readinto(self, buffer: Any) -> int | None:
        return self.file.readinto(buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def _fail(self, error: OSError) -> None:
        place = self.file.tell()
        self.file.seek(0)
        self.file, self.error = io.BytesIO(self.file.read()), error
        self.file.seek(place)


def replace_with_netcdf(path: str | os.PathLike[str], tree: xr.DataTree) -> None:
    """Write a draft beside ``path``, and rename it. Any ``OSError`` names ``path``."""
    try:
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise OSError(errno.EISDIR if target.is_dir() else errno.EINVAL, "Not a regular file")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bmc_ppl.") as folder:
            draft = Path(folder) / "draft"
            _write_uninterrupted(io.FileIO(draft, "w+"), tree)
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _write_uninterrupted(file: io.FileIO, tree: xr.DataTree) -> None:
    """Write in a thread, where Ctrl-C cannot reach `Draft`'s methods and look to HDF5 like a failed write."""
    checksums = {
        node.path: {
            name: {"fletcher32": True} for name, array in node.data_vars.items() if array.size and array.ndim
        }
        for node in tree.subtree
    }
    outcome: Future[None] = Future()

    def write() -> None:
        try:
            with file:
                draft = Draft(file)
                tree.to_netcdf(draft, engine="h5netcdf", encoding=checksums)
                if draft.error:
                    raise draft.error
                os.fsync(file)
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    try:
        Thread(target=write).start()
    except RuntimeError:  # An `atexit` hook cannot start threads.
        write()
    try:
        outcome.result()
    finally:
        wait([outcome])
