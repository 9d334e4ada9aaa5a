import argparse
import os
import subprocess
import sys

from benchmarks import (
    as_torch,
    callers,
    cases,
    chart,
    compiled,
    devices,
    jobs,
    kernel_calls,
    layouts,
    lazy,
    loaders,
    permutations,
    ragged,
    random_calls,
    small,
    small_batches,
    sweep,
    table,
)
from benchmarks.timing import seeds
from benchmarks.workloads import cpu_workloads, varied_workloads

# Libraries read these variables as they load, so each suite gets a process of its own.
REGIMES = {
    "steady": {},
    "fresh": {"TILEFILL_CACHE_BYTES": "0"},
    "one-thread": {"OMP_NUM_THREADS": "1"},
}
ONE_THREAD = REGIMES["one-thread"]
ON_ONE_CORE = "jobs", "layouts", "permutations", "ragged", "small-batches", "as-torch"
DEFAULT = {
    "loaders": loaders.run,
    "jobs": jobs.run,
    "layouts": layouts.run,
    "permutations": permutations.run,
    "ragged": ragged.run,
    "random": random_calls.run,
    "as-numpy": random_calls.as_numpy,
    "as-torch": as_torch.run,
    **{regime: lambda regime=regime: table.run(regime, cpu_workloads()) for regime in REGIMES},
    "varied": lambda: [table.run(f"varied, seed {n}", varied_workloads(n)) for n in seeds()],
    "cores": table.cores,
    "callers": callers.run,
    "small": small.run,
    "small-batches": small_batches.run,
    "kernels": kernel_calls.run,
    "compiled": compiled.run,
    "views": cases.views,
    "batches": cases.batches,
    "tensors": cases.tensors,
    "streaming": cases.streaming,
    "scale": cases.scale,
    "pauses": cases.pauses,
    "busy": cases.busy,
    "shapes": sweep.shapes,
    "sizes": sweep.sizes,
    "chart": chart.draw,
}
SUITES = {**DEFAULT, "dask": lazy.run, "cuda": devices.cuda, "sycl": devices.sycl}


def one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # JAX has no setting for its threads


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}; all but the last three by default"
    )
    parser.add_argument("--in-process", choices=SUITES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    if arguments.in_process:
        return SUITES[arguments.in_process]()
    for suite in arguments.suites or DEFAULT:
        settings = ONE_THREAD if suite in ON_ONE_CORE else REGIMES.get(suite, {})
        subprocess.run(
            [sys.executable, "-m", "benchmarks", "--in-process", suite],
            env=os.environ | settings,
            preexec_fn=one_core if settings is ONE_THREAD else None,
            check=True,
        )


if __name__ == "__main__":
    main()
