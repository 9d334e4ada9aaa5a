"""The CUDA and SYCL back ends beside their libraries' own functions."""

import functools
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

import tilefill
from benchmarks import peers
from benchmarks.timing import Contender, Table, check_bytes, geometric_mean, race
from benchmarks.workloads import Workload, gpu_workloads, noise


def _to_numpy(array: Any) -> np.ndarray:
    return (
        array.cpu().numpy()
        if hasattr(array, "cpu")
        else array.get()
        if hasattr(array, "get")
        else np.asarray(array)
    )


def cuda() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import torch
    from cuda.bindings import driver

    def wait() -> None:
        if jax := sys.modules.get("jax"):  # its own threads may not have launched the work yet
            jax.block_until_ready(jax.live_arrays())
        torch.cuda.synchronize()

    timed = functools.partial(race, wait=wait)
    buffer = torch.empty(2**30, dtype=torch.uint8, device="cuda")
    rate = (
        2**30 / timed({"memset": lambda: driver.cuMemsetD8(buffer.data_ptr(), 1, 2**30)})["memset"]
    )
    print(f"{torch.cuda.get_device_name()}: cudaMemset writes {rate / 1e6:.2f} TB/s")
    rivals = {
        "PyTorch": lambda workload: peers.pytorch(workload, "cuda"),
        "CuPy": lambda workload: peers.numpy(workload, __import__("cupy")),
        "JAX": lambda workload: peers.jax(workload, "gpu"),
    }
    names = ["tilefill", *rivals]
    table = Table("CUDA (time as a multiple of the limit)", "workload", *names)

    def row(workload: Workload, rivals: Mapping[str, peers.Peer]) -> dict[str, float]:
        calls, _ = peers.available(rivals, workload)
        calls["tilefill"] = workload.with_tilefill(torch.from_numpy(workload.x).cuda())
        check_bytes(calls, _to_numpy, "PyTorch")
        floor = (workload.x.nbytes + calls["tilefill"]().nbytes) / rate
        multiples = {name: time / floor for name, time in timed(calls).items()}
        table.row(
            workload.name,
            *[multiples.get(name, "missing" if name in rivals else None) for name in names],
        )
        return multiples

    rows = [row(workload, rivals) for workload in gpu_workloads()]
    table.row(
        "**geometric mean**",
        *[geometric_mean(r[n] for r in rows) if n in rows[0] else "missing" for n in names],
    )
    rng, only_torch = np.random.default_rng(0), {"PyTorch": rivals["PyTorch"]}
    row(Workload("full, 1 GB", "full", np.array(1.5, np.float32), ((2**28,),)), only_torch)
    row(
        Workload(
            "repeat by counts", "repeat", noise(2**20, np.int64), (rng.integers(0, 64, 2**20), (0,))
        ),
        only_torch,
    )

    items = [torch.rand(n, 256, device="cuda").half() for n in rng.integers(16, 512, 512)]
    x = torch.rand(8, 8, device="cuda")
    table = Table("CUDA (µs)", "call", "tilefill", "PyTorch", "x PyTorch")
    for name, ours, theirs in [
        (
            "pad_batch",
            lambda: tilefill.pad_batch(items),
            lambda: torch.nn.utils.rnn.pad_sequence(items, True),
        ),
        ("small tile", lambda: tilefill.tile(x, (2, 2)), lambda: x.repeat(2, 2)),
    ]:
        check_bytes({"tilefill": ours, "PyTorch": theirs}, _to_numpy, "PyTorch")
        a, b = timed({"tilefill": ours, "PyTorch": theirs}).values()
        table.row(name, a, b, b / a)


def sycl() -> None:
    import dpnp

    queue = dpnp.empty(0).sycl_queue
    table = Table(
        f"SYCL on {queue.sycl_device.name.strip()}, 64 MiB (µs)",
        "call",
        "tilefill",
        "dpnp",
        "x dpnp",
    )
    row, out = dpnp.asarray(noise(1024, np.float32)), dpnp.empty(2**24, dtype="f4")

    def finished(call: Contender) -> Contender:
        return lambda: (call(), queue.wait())[0]

    for name, ours, theirs in [
        (
            "full",
            lambda: tilefill.full(2**24, 1.5, "f4", like=row),
            lambda: dpnp.full(2**24, 1.5, dtype="f4"),
        ),
        ("tile a 4 KiB row", lambda: tilefill.tile(row, 2**14), lambda: dpnp.tile(row, 2**14)),
        ("fill", lambda: tilefill.fill(out, 1.5), lambda: (out.fill(1.5), out)[1]),
    ]:
        calls = {"tilefill": finished(ours), "dpnp": finished(theirs)}
        check_bytes(calls, dpnp.asnumpy, "dpnp")
        a, b = race(calls).values()
        table.row(name, a, b, b / a)
