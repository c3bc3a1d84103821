"""Reading a report."""

import atexit
import contextlib
import fcntl
import os
from typing import TYPE_CHECKING

from spotter._messages import FileError

if TYPE_CHECKING:
    import xarray

REPORT_NAME = "report.h5"


def report_path(path: str | os.PathLike[str]) -> str:
    """A run's folder stands for its report."""
    path = os.path.expanduser(path)
    return os.path.join(path, REPORT_NAME) if os.path.isdir(path) else path


def _close(name: str) -> None:
    """Left to HDF5's own exit handler, closing a Python file would crash, since the interpreter is gone by then."""
    import h5py

    for file in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        if file.valid and os.fsdecode(file.name) == name:
            h5py.File(file).close()


def open_report(path: str | os.PathLike[str]) -> "xarray.DataTree":
    """Opens a report, or the one in a run's folder, as an xarray tree. It needs `spotter-ml[xarray]`.

        report = spotter.open_report("runs/a")
        report["parameters/grad/l2"].sel(parameter="fc.weight").plot()

    Values are read when they are used. During a run, open the report again to see newer rows.
    """
    try:
        import h5netcdf  # noqa: F401
        import h5py
        import xarray
    except ImportError as missing:
        raise ImportError("spotter.open_report needs xarray. Run: pip install xarray h5netcdf h5py") from missing
    path = report_path(path)
    # xarray may reopen a file by its name, which in a live run would be a later commit with other extents.
    file = open(path, "rb")
    # Keeps the run from writing into this copy. On a file system without locks, it never does.
    with contextlib.suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)
    with h5py.File(file) as report:
        version = report.attrs.get("spotter_format")
        atexit.register(_close, report.filename)
    if version != 1:
        file.close()
        raise FileError(f"{path!r} is " + ("not a report." if version is None else "from a later Spotter. Upgrade it."))
    return xarray.open_datatree(file, engine="h5netcdf")
