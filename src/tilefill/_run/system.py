"""What this process may use: what the system says, less what Linux's control groups withhold."""

import os
import sys
from collections.abc import Iterator

from .. import _tilefill_native as native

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
    membership = _read(_MEMBERSHIP) if sys.platform == "linux" else ""
    for line in filter(None, membership.split("\n")):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUPS}/{controller}" if controllers else _CGROUPS
            parts = path.rstrip("/").split("/")
            for depth in range(1, len(parts) + 1):
                yield root + "/".join(parts[:depth])


def usable_cores() -> int:
    cores = native.usable_cores()
    for folder in _cgroup_folders("cpu"):
        quota, period = _read(f"{folder}/cpu.max").split() or (
            _read(f"{folder}/cpu.cfs_quota_us"),
            _read(f"{folder}/cpu.cfs_period_us"),
        )
        if quota.isdigit():
            cores = min(cores, max(1, int(quota) // int(period)))
    return cores


def memory_limit() -> int:
    limit = native.memory_limit()
    for folder in _cgroup_folders("memory"):
        for name in ("max", "high", "limit_in_bytes"):  # past `high`, the process is throttled
            if (text := _read(f"{folder}/memory.{name}")).isdigit():
                limit = min(limit, int(text))
    return limit


def last_level_cache_bytes() -> int:
    return native.last_level_cache_bytes() or 32 << 20
