import contextlib
import os
import subprocess
import sys
import textwrap
import threading

import pytest

# qemu-user ignores a limit on address space, adds memory of its own, and crashes in a child of a
# process with threads.
real_linux_only = pytest.mark.skipif(
    sys.platform != "linux" or "TILEFILL_TEST_EMULATED" in os.environ,
    reason="needs Linux's fork, limits and accounts of memory, with no emulator between",
)


def run_python(code, timeout=120, **environment):
    """Runs `code` in a new interpreter, which must exit cleanly, and returns what it printed."""
    settings = ("TILEFILL_", "OMP_", "MALLOC_")  # starting a Dask cluster sets the last two
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@contextlib.contextmanager
def meddling(change):
    """Another thread calls `change` again and again, and the two take turns often."""
    stop, interval = threading.Event(), sys.getswitchinterval()

    def meddle():
        while not stop.is_set():
            change()

    thread = threading.Thread(target=meddle)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)
