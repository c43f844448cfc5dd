import errno
import io
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr

from bmc_ppl._storage import writing
from bmc_ppl._storage.writing import Draft, replace_with_netcdf

TREE = xr.DataTree.from_dict({"posterior": xr.Dataset({"x": ("draw", np.arange(500_000.0))})})
CHILD = """
import atexit, resource, sys
import numpy as np, xarray as xr
from bmc_ppl._storage.writing import replace_with_netcdf

tree = xr.DataTree.from_dict({name: xr.Dataset({"x": ("i", np.ones(9000))}) for name in "abc"})
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
for limit in (0, 50, 3000, 100_000, 216_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, most))
    try:
        replace_with_netcdf(sys.argv[1], tree)
    except OSError as error:
        print(error.filename)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
atexit.register(replace_with_netcdf, sys.argv[1] + ".nc", tree)
"""


@pytest.fixture
def earlier(tmp_path):
    """A file that must outlast the test, with no draft beside it."""
    path = tmp_path / "fit"
    path.write_text("earlier")
    yield path
    assert path.read_text() == "earlier" and not list(tmp_path.glob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="It has no limit on a file's size.")
def test_a_process_outlives_writes_that_fail_at_any_point(earlier):
    child = subprocess.run([sys.executable, "-B", "-c", CHILD, earlier], capture_output=True, text=True)
    assert (child.returncode, child.stderr, child.stdout.splitlines()) == (0, "", [str(earlier)] * 5)
    assert xr.load_datatree(f"{earlier}.nc")["c/x"].sum() == 9000


@pytest.mark.parametrize("method", ["write", "truncate"])
def test_a_full_disk_is_an_error_that_names_the_target(method, earlier, monkeypatch):
    def full(self, argument):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(writing.io, "FileIO", type("Full", (io.FileIO,), {method: full}))
    with pytest.raises(OSError, match="No space") as error:
        replace_with_netcdf(earlier, TREE)
    assert error.value.filename == str(earlier)


def test_a_missing_folder_and_a_folder_as_the_target_are_named(earlier):
    for path, kind in (
        (earlier.parent / "no" / "fit", FileNotFoundError),
        (earlier.parent, IsADirectoryError),
    ):
        with pytest.raises(kind) as error:
            replace_with_netcdf(path, TREE)
        assert error.value.filename == str(path)


def test_ctrl_c_in_the_middle_of_a_write_stays_an_interrupt(earlier, monkeypatch, request):
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupted(self, data):
        monkeypatch.undo()
        os.kill(os.getpid(), signal.SIGINT)
        return self.write(data)

    monkeypatch.setattr(Draft, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        replace_with_netcdf(earlier, TREE)


def test_the_trace_is_not_copied_in_memory(tmp_path):
    replace_with_netcdf(tmp_path / "fit", TREE)
    tracemalloc.start()
    replace_with_netcdf(tmp_path / "fit", TREE)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < TREE.nbytes / 4
    xr.testing.assert_identical(xr.load_datatree(tmp_path / "fit"), TREE)
