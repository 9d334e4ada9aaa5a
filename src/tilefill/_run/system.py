"""What the machine allows this process. Everything particular to Linux on the Python side."""

import os
import sys
from collections.abc import Iterator

_CGROUPS = "/sys/fs/cgroup"
_MEMBERSHIP = "/proc/self/cgroup"


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[str]:
    """This process's group and those above it, whose limits also apply, in either version."""
    for line in filter(None, _read(_MEMBERSHIP).split("\n")):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUPS}/{controller}" if controllers else _CGROUPS
            parts = path.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                yield root + "/".join(parts[:depth])


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        quota, period = _read(f"{folder}/cpu.max").split() or (
            _read(f"{folder}/cpu.cfs_quota_us"),
            _read(f"{folder}/cpu.cfs_period_us"),
        )
        if quota.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def memory_limit() -> int:
    limit = 8 << 30
    if sys.platform != "win32":
        limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for folder in _cgroup_folders("memory"):
        for name in ("max", "high", "limit_in_bytes"):  # past `high`, the process is throttled
            if (text := _read(f"{folder}/memory.{name}")).isdigit():
                limit = min(limit, int(text))
    return limit


def last_level_cache_bytes() -> int:
    sizes = [_read(f"/sys/devices/system/cpu/cpu0/cache/index{i}/size") for i in range(5)]
    return max((int(size[:-1]) << 10 for size in sizes if size.endswith("K")), default=32 << 20)
