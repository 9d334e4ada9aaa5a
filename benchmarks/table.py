"""The named kinds of call, beside the limit and every peer."""

from collections.abc import Iterable

from benchmarks import peers
from benchmarks.limit import limit
from benchmarks.timing import Table, check_bytes, geometric_mean, race
from benchmarks.workloads import Workload


def run(title: str, workloads: Iterable[Workload]) -> None:
    names = list(peers.CPU_PEERS)
    table = Table(
        f"{title} (µs)", "workload", "limit", "tilefill", *names, "x NumPy", "x best", "of limit"
    )
    results = {}
    for workload in workloads:
        calls, missing = peers.available(peers.CPU_PEERS, workload)
        contenders = {"tilefill": workload.with_tilefill(), **calls}
        check_bytes(contenders)
        times = race({**contenders, "limit": limit(calls["NumPy"]().nbytes)})
        ours = times["tilefill"]
        ratios = (
            times["NumPy"] / ours,
            min(times[name] for name in calls) / ours,
            ours / times["limit"],
        )
        results[workload.name] = ratios
        table.row(
            workload.name,
            times["limit"],
            ours,
            *["missing" if n in missing else times.get(n) for n in names],
            *ratios,
        )
    table.row(
        "**geometric mean**",
        *[""] * (len(names) + 2),
        *map(geometric_mean, zip(*results.values(), strict=True)),
    )
