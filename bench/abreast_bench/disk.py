"""The disk that a cluster is on."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from . import process

PAGE = b"w" * 8192
FLUSHES = 50


def settle(folder: Path) -> None:
    """Write out all that the kernel holds for the folder's file system, which a commit would otherwise wait behind."""
    process.run("sync", "--file-system", folder)


def flush_ms(folder: Path) -> float:
    """The median time to overwrite a page of a file and flush it, as a commit does with the WAL."""
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(PAGE * FLUSHES)
        os.fsync(file.fileno())
        for page in range(FLUSHES):
            start = time.perf_counter()
            os.pwrite(file.fileno(), PAGE, page * len(PAGE))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return 1000 * median(times)
