"""Threads, the buffer cache, settings and start-up."""

import os
import sys

import numpy as np
import pytest
import threadpoolctl
from support.processes import real_linux_only, run_python

import tilefill
from tilefill import _tilefill_native
from tilefill._run import system

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's process limits")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="sets Windows' process limits")


def test_import_loads_no_array_library():
    code = "import sys, tilefill; tilefill.pad_batch([[1]]); print(*sys.modules)"
    assert not {"torch", "jax", "dask", "cupy", "cuda", "dpctl", "ml_dtypes"} & set(
        run_python(code).split()
    )


def test_the_command_reports_the_installation():
    report = run_python(
        "import runpy; runpy.run_module('tilefill', run_name='__main__')", TILEFILL_ISA="portable"
    )
    for line in (
        f"tilefill {tilefill.__version__}",
        "cpu    ready",
        "sycl ",
        "instruction set: portable",
        "threads:",
        "cache:",
    ):
        assert line in report


@pytest.mark.parametrize(
    ("environment", "threads"),
    [({"OMP_NUM_THREADS": "3,1"}, 3), ({"OMP_NUM_THREADS": "3", "TILEFILL_NUM_THREADS": "5"}, 5)],
)
def test_threads_from_the_environment(environment, threads):
    assert run_python("import tilefill; print(tilefill.get_num_threads())", **environment) == str(
        threads
    )


@pytest.mark.parametrize("name", ["TILEFILL_ISA", "TILEFILL_NUM_THREADS", "TILEFILL_CACHE_BYTES"])
def test_a_bad_setting_is_named(name):
    with pytest.raises(AssertionError, match=f"ValueError: {name}='many'"):
        run_python("import tilefill", **{name: "many"})


@linux_only
def test_threads_respect_affinity():
    code = """
        import os, tilefill
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(tilefill.get_num_threads())
    """
    assert run_python(code) == "1"


@windows_only
def test_threads_respect_affinity_on_windows():
    code = """
        import ctypes, tilefill
        this_process = ctypes.c_void_p(-1)
        assert ctypes.windll.kernel32.SetProcessAffinityMask(this_process, ctypes.c_size_t(1))
        print(tilefill.get_num_threads())
    """
    assert run_python(code) == "1"


def test_the_system_describes_the_machine():
    assert 1 <= _tilefill_native.usable_cores() <= os.cpu_count()
    assert 2**28 < _tilefill_native.memory_limit() < 2**48
    assert 2**17 <= system.last_level_cache_bytes() < 2**32


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/task",
            {
                "pod/cpu.max": "150000 100000",
                "pod/task/cpu.max": "max 100000",
                "pod/memory.max": "4096",
            },
        ),
        (
            "0::/caf\udce9",  # which is not UTF-8
            {
                "caf\udce9/cpu.max": "100000 100000",
                "caf\udce9/memory.max": "8192",
                "caf\udce9/memory.high": "4096",
            },
        ),
        (
            "2:cpu,cpuacct:/\n3:memory:/",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_cgroup_limits(membership, files, tmp_path, monkeypatch):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(text))
    monkeypatch.setattr(system, "_CGROUPS", str(tmp_path))
    monkeypatch.setattr(system, "_MEMBERSHIP", str(tmp_path / "membership"))
    assert (system.usable_cores(), system.memory_limit()) == (1, 4096)


def test_threadpoolctl():
    before = tilefill.get_num_threads()
    with threadpoolctl.threadpool_limits(7, user_api="tilefill"):
        assert tilefill.get_num_threads() == 7
    assert tilefill.get_num_threads() == before


def test_a_threadpoolctl_that_takes_no_other_libraries():
    code = """
        import threadpoolctl
        del threadpoolctl.register  # as before version 3.2
        import tilefill
        print(tilefill.full(1, 7)[0])
    """
    assert run_python(code) == "7"


@linux_only
def test_idle_workers_sleep():
    code = """
        import glob, time, tilefill
        others = set(glob.glob("/proc/self/task/*/stat"))
        tilefill.full(2**23, 1)
        workers = set(glob.glob("/proc/self/task/*/stat")) - others
        for _ in range(600):
            time.sleep(0.05)
            states = [open(path).read().split()[2] for path in workers]
            if set(states) == {"S"}:
                break
        print(*states)
    """
    assert run_python(code, TILEFILL_NUM_THREADS="3") == "S S"


def test_the_cache_reuses_only_freed_memory_and_stays_bounded():
    tilefill.empty_cache()
    first = tilefill.full(2**20, 1)
    address, view = first.ctypes.data, first[5:]
    del first
    assert tilefill.full(2**20, 2).ctypes.data != address and (view == 1).all()
    del view
    assert tilefill.full(2**20 - 9, 3).ctypes.data == address
    assert not tilefill.zeros(2**20, int).any()
    limit = tilefill.cache_info().limit
    held = [_tilefill_native.empty((limit // 3,), np.dtype("u1")) for _ in range(5)]
    del held
    assert 0 < tilefill.cache_info().bytes <= limit
    tilefill.empty_cache()
    assert tilefill.cache_info()[:2] == (0, 0)


@linux_only
@pytest.mark.parametrize(
    ("make", "limit", "release"),
    [
        ("ones", 2**29, "tilefill.empty_cache()"),
        ("ones", 2**23, ""),
        ("ones", 0, "tilefill.empty_cache()"),
        ("zeros", 2**29, "tilefill.empty_cache()"),
    ],
)
def test_freed_results_go_back_to_the_system(make, limit, release):
    code = f"""
        import numpy as np, tilefill
        def resident():
            return int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) / 1024
        np.ones(30_000_000, "u1")  # malloc now serves smaller blocks from its heap
        before = resident()
        results = [tilefill.fill(tilefill.{make}(4 << 20, "u1"), 1) for _ in range(100)]
        later = np.ones(4 << 20, "u1")  # and cannot shrink that heap past this one
        del results
        {release}
        print(resident() - before)
    """
    assert float(run_python(code, TILEFILL_CACHE_BYTES=str(limit))) < 30


def test_the_cache_can_be_turned_off():
    code = "import tilefill; tilefill.full(2**20, 1); print(tilefill.cache_info().bytes)"
    assert run_python(code, TILEFILL_CACHE_BYTES="0") == "0"


@real_linux_only
@pytest.mark.parametrize(
    ("call", "result_megabytes"),
    [
        ("tilefill.zeros(2**30, 'u1')", 0),
        ("tilefill.repeat(x, 2, (0, 1))", 64),
        ("tilefill.repeat(x.T, 4)", 64),
        ("tilefill.tile(x.T, (4, 1))", 64),
        ("tilefill.pad(x, 2048, 'reflect')", 64),
        ("tilefill.pad(x.T, 2048, 'wrap')", 64),
        ("tilefill.repeat(x, counts[:4096] // 4, 1)", 64),
        ("tilefill.repeat(x[:1024].reshape(-1), counts)", 64),
    ],
)
def test_peak_memory_is_the_result(call, result_megabytes):
    code = f"""
        import numpy as np, tilefill
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
        x, counts = np.ones((4096, 4096), "u1"), np.full(2**22, 16)
        before = peak()
        result = {call}
        print(peak() - before)
    """
    # Two threads, and a huge page that the result may end in.
    assert float(run_python(code, TILEFILL_NUM_THREADS="2")) <= result_megabytes + 2 + 2
