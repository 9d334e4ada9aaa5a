"""The CUDA and SYCL back ends beside their libraries' own functions."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import tilefill
from benchmarks import peers
from benchmarks.jobs import PLANAR_MEAN, PLANAR_STD
from benchmarks.timing import Contender, Table, check_bytes, geometric_mean, race
from benchmarks.workloads import gpu_workloads, noise


def cuda() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import torch
    from cuda.bindings import driver

    def wait() -> None:
        if jax := sys.modules.get("jax"):  # its own threads may not have launched the work yet
            jax.block_until_ready(jax.live_arrays())
        torch.cuda.synchronize()

    def timed(calls: Mapping[str, Contender]) -> dict[str, float]:
        """Results are compared where they are, as bytes."""
        expected = calls["PyTorch"]()
        for name, call in calls.items():
            result = torch.from_dlpack(call())
            wait()
            assert torch.equal(result.view(torch.uint8), expected.view(torch.uint8)), name
        del expected, result
        return race(calls, wait=wait, rest=0)

    buffer = torch.empty(2**30, dtype=torch.uint8, device="cuda")
    memset = {"memset": lambda: driver.cuMemsetD8(buffer.data_ptr(), 1, 2**30)}
    rate = 2**30 / race(memset, wait=wait)["memset"]
    print(f"{torch.cuda.get_device_name()}: cudaMemset writes {rate / 1e6:.2f} TB/s")
    rivals = {
        "PyTorch": lambda workload: peers.pytorch(workload, "cuda"),
        "CuPy": lambda workload: peers.numpy(workload, __import__("cupy")),
        "JAX": lambda workload: peers.jax(workload, "gpu"),
    }
    names = ["tilefill", *rivals]
    table = Table("CUDA (time as a multiple of the limit)", "workload", "limit, µs", *names)

    def row(name: str, calls: Mapping[str, Contender], read: int) -> dict[str, float]:
        limit = (read + calls["tilefill"]().nbytes) / rate
        multiples = {name: time / limit for name, time in timed(calls).items()}
        table.row(name, limit, *map(multiples.get, names))
        return multiples

    rows = []
    for workload in gpu_workloads():
        calls, _ = peers.available(rivals, workload)
        calls["tilefill"] = workload.with_tilefill(torch.from_numpy(workload.x).cuda())
        rows.append(row(workload.name, calls, workload.x.nbytes))
    means = [
        geometric_mean(each[name] for each in rows) if name in rows[0] else None for name in names
    ]
    table.row("**geometric mean**", None, *means)
    for name, read, ours, theirs in _beside_pytorch():
        row(name, {"tilefill": ours, "PyTorch": theirs}, read)

    x = torch.rand(8, 8, device="cuda")
    table = Table("CUDA, small calls (µs)", "call", "tilefill", "PyTorch")
    for name, ours, theirs in [
        ("full_like", lambda: tilefill.full_like(x, 1.5), lambda: torch.full_like(x, 1.5)),
        ("tile", lambda: tilefill.tile(x, (2, 2)), lambda: x.repeat(2, 2)),
        ("pad", lambda: tilefill.pad(x, 1), lambda: torch.nn.functional.pad(x, (1, 1, 1, 1))),
    ]:
        table.row(name, *timed({"tilefill": ours, "PyTorch": theirs}).values())


def _beside_pytorch() -> Iterator[tuple[str, int, Contender, Contender]]:
    """Each call's name, the bytes that it reads, and our way and PyTorch's."""
    import torch

    def on_gpu(array: np.ndarray) -> Any:
        return torch.from_numpy(array).cuda()

    rng = np.random.default_rng(0)
    yield (
        "full, 1 GB",
        0,
        lambda: tilefill.full(2**28, 1.5, torch.float32, device="cuda"),
        lambda: torch.full((2**28,), 1.5, device="cuda"),
    )
    x, counts = on_gpu(noise(2**20, np.int64)), on_gpu(rng.integers(0, 64, 2**20))
    yield (
        "repeat by counts",
        x.nbytes + counts.nbytes,
        lambda: tilefill.repeat(x, counts),
        lambda: x.repeat_interleave(counts),
    )
    wide = on_gpu(rng.integers(0, 2**31, 2**25))
    yield "checked cast", wide.nbytes, lambda: tilefill.copy(wide, np.int32), wide.int
    matrix = on_gpu(noise((8191, 7001), np.float32)).T
    yield "transpose", matrix.nbytes, lambda: tilefill.copy(matrix), matrix.contiguous
    maps = on_gpu(noise((64, 112, 112, 64), np.float16)).permute(0, 3, 1, 2)
    yield "NHWC to NCHW", maps.nbytes, lambda: tilefill.copy(maps), maps.contiguous
    sequences = [on_gpu(noise((n, 256), np.float16)) for n in rng.integers(16, 512, 512)]
    yield (
        "pad_batch",
        sum(sequence.nbytes for sequence in sequences),
        lambda: tilefill.pad_batch(sequences),
        lambda: torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True),
    )
    images = [on_gpu(noise((480, 640, 3), np.uint8)).permute(2, 0, 1) for _ in range(16)]
    mean, std = on_gpu(PLANAR_MEAN), on_gpu(PLANAR_STD)
    options = {"mean": PLANAR_MEAN, "std": PLANAR_STD, "shape": 640, "side": "center"}

    def letterbox() -> Any:
        return torch.nn.functional.pad(
            (torch.stack(images) - mean) / std, (0, 0, 80, 80)
        ).contiguous()

    yield (
        "16 images, normalised",
        sum(image.nbytes for image in images),
        lambda: tilefill.pad_batch(images, axis=(1, 2), **options),
        letterbox,
    )
    decoded = [noise((3, 480, 640), np.uint8) for _ in range(32)]
    yield (
        "32 images from the host",
        sum(image.nbytes for image in decoded),
        lambda: tilefill.pad_batch(decoded, std=256, like=mean),
        lambda: on_gpu(np.stack(decoded)) / 256,
    )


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
