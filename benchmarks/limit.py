import ctypes
import functools
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tilefill


@functools.cache
def _seconds_per_write() -> Callable[[int, int, int, int, int], float]:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/limit.so"
        subprocess.run(
            ["cc", "-O2", "-march=native", "-fopenmp", "-shared", "-fPIC", source, "-o", library],
            check=True,
        )
        function = ctypes.CDLL(library).seconds_per_write
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int]
    return function


def limit(nbytes: int) -> Callable[[], float]:
    """A contender: the best of memset, plain and streaming stores into a buffer that is reused."""
    buffer = np.ones(nbytes + 64, np.uint8)
    threads = {tilefill.get_num_threads(), *([1] if nbytes < 2**20 else [])}
    repeats = max(1, min(20_000, 100_000_000 // nbytes))

    def measure() -> float:
        address = buffer.ctypes.data + -buffer.ctypes.data % 64
        return 1e6 * min(
            _seconds_per_write()(address, nbytes, n, method, repeats)
            for n in threads
            for method in range(3)
        )

    measure.times_itself = True  # type: ignore[attr-defined]
    return measure
