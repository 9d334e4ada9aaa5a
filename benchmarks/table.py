"""The named kinds of call, beside the limit and every peer."""

from collections.abc import Iterable

import tilefill
from benchmarks import peers
from benchmarks.limit import limit
from benchmarks.timing import Contender, Table, check_bytes, geometric_mean, race
from benchmarks.workloads import Workload, cpu_workloads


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


def cores() -> None:
    """How a call's speed grows with its threads, and how the last compares on as many."""
    most = tilefill.get_num_threads()
    counts = sorted({*(2**n for n in range(most.bit_length())), most})
    columns = [f"x on {count}" for count in counts[1:]]
    table = Table("threads", "workload", "µs on 1", *columns, "x PyTorch", "of limit")

    def on(count: int, call: Contender) -> Contender:
        return lambda: (tilefill.set_num_threads(count), call())[1]

    rows = []
    for workload in cpu_workloads():
        tilefill.set_num_threads(most)
        ours, theirs = workload.with_tilefill(), peers.pytorch(workload)
        check_bytes({"tilefill": ours, "PyTorch": theirs}, oracle="PyTorch")
        others = {"PyTorch": theirs, "limit": limit(ours().nbytes)}
        times = race({**{count: on(count, ours) for count in counts}, **others}, rounds=5)
        gains = [times[1] / times[count] for count in counts[1:]]
        rows.append([*gains, times["PyTorch"] / times[most], times[most] / times["limit"]])
        table.row(workload.name, times[1], *rows[-1])
    table.row("**geometric mean**", "", *map(geometric_mean, zip(*rows, strict=True)))
