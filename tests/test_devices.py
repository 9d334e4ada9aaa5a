"""What is particular to CUDA and SYCL. The shared properties are in test_properties.py."""

import itertools
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import engines, simulated_cuda
from support.arrays import assert_same
from support.processes import run_python

import tilefill
from tilefill import kernels
from tilefill._backends.device import launch
from tilefill._backends.device.numbers import Numbers
from tilefill._backends.device.source import Variant, generate
from tilefill._plan.maps import ITEMS, PACKED, RAGGED, Map
from tilefill._run import registry

X = np.arange(35, dtype=np.float32).reshape(5, 7)
MAPS = [(Map.IDENTITY, kind) for kind in Map if kind < ITEMS]
MAPS += [(ITEMS, RAGGED, Map.IDENTITY), (PACKED, RAGGED)]


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_multiplication(bits):
    rng, top = random.Random(0), 2 ** (bits - 1) - 1
    for divisor in [
        1,
        2,
        3,
        7,
        641,
        top,
        *[rng.getrandbits(rng.randrange(1, bits)) or 1 for _ in range(500)],
    ]:
        magic, shift = launch.division_constants(divisor, bits)
        for n in (0, divisor - 1, divisor, top, top // divisor * divisor - 1, rng.randrange(top)):
            assert magic < 2**bits and ((n * magic >> bits) + n) % 2**bits >> shift == n // divisor


def ptx_of(nvrtc, variant):
    _, program = nvrtc.nvrtcCreateProgram(generate(variant).encode(), b"kernel.cu", 0, [], [])
    assert not nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=compute_90"])[0]
    ptx = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx


@pytest.mark.parametrize("maps", MAPS)
def test_nvrtc_builds_wide_stores_and_no_division(maps):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="the cuda extra is not installed")
    from tilefill._backends.cuda import compile_cubin

    inline = "constant" if Variant(maps, 1, False, True, "").pads else "source"
    for word, wide in zip([1, 2, 4, 8, 16], itertools.cycle([False, True])):
        variant = Variant(maps, word, wide, True, inline * (word != 2))
        ptx = ptx_of(nvrtc, variant)
        assert re.search(rb"st\.global(\.wb)?\.v4\.", ptx)
        assert not any(word in ptx for word in (b"div.", b"rem.", b".local"))
    assert compile_cubin(variant._replace(dense=False), "sm_75").startswith(b"\x7fELF")


@pytest.mark.parametrize("result", ["float16", "bfloat16", "float32", "float64", "int16"])
def test_nvrtc_rounds_every_step_of_a_conversion(result):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="the cuda extra is not installed")
    computes, word = "float" in result, int(result[-2:]) // 8
    for source in ("uint8", "int64", "bfloat16", "float16", "float64"):
        variant = Variant(
            MAPS[-1], word, False, True, "constant", Numbers(source, result, computes, computes)
        )
        ptx = ptx_of(nvrtc, variant)
        steps = set(re.findall(rb"\b(?:fma|mad|sub|div|rcp)\.[\w.]*f(?:32|64)", ptx))
        bits = b"64" if result == "float64" else b"32"
        assert steps == ({b"sub.rn.f" + bits, b"div.rn.f" + bits} if computes else set())


def test_a_new_shape_builds_nothing(device, monkeypatch):
    variants = set()
    registry._changed()
    monkeypatch.setattr(launch, "Variant", lambda *fields: variants.add(fields) or Variant(*fields))
    for rows, columns in [(3, 5), (40, 9), (7, 301)]:
        x = np.ones((rows, columns), np.float32)
        assert_same(
            device.get(tilefill.pad(device.put(x), rows, "reflect")), np.pad(x, rows, "reflect")
        )
    assert len(variants) == 1


def test_from_a_new_thread(device):
    x = device.put(X)
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(lambda: device.get(tilefill.tile(x, 2))).result(), np.tile(X, 2))


def test_counts_from_the_device(device):
    counts = np.array([3, 0, 1, 0, 2])
    assert_same(
        device.get(tilefill.repeat(device.put(X), device.put(counts), 0)), X.repeat(counts, 0)
    )
    with pytest.raises(ValueError, match="negative"):
        tilefill.repeat(device.put(X), device.put(-counts), 0)


def test_lists_into_a_device_out(device):
    out = device.put(np.zeros((2, 2), np.int32))
    _, mask = tilefill.pad_batch([[1, 2], [3]], 9, out=out, return_mask=True)
    assert device.get(out).tolist() == [[1, 2], [3, 9]]
    assert device.get(mask).tolist() == [[True, True], [True, False]]


def test_nothing_crosses_devices_silently(device):
    x = device.put(X)
    for call in [
        lambda: tilefill.tile(x, 1, out=X.copy()),
        lambda: tilefill.tile(X, 1, out=x),
        lambda: tilefill.fill(X.copy(), x),
        lambda: tilefill.pad_batch([x, X]),
        lambda: tilefill.pad_batch([x], out=X[None].copy()),
        lambda: kernels.run("Tile", {"input": X, "multiples": [1, 1]}, backend=device.backend),
    ]:
        with pytest.raises(ValueError, match=r"on cpu|is on|on cuda|Sycl"):
            call()


def test_a_missing_extra_says_what_to_install():
    code = """
        import sys, tilefill
        sys.modules["cuda"] = sys.modules["dpctl"] = None
        for name in ("cuda", "sycl"):
            try:
                tilefill.kernels.run("Fill", {}, {"shape": [1], "value": 1}, name)
            except ValueError as error:
                assert f"'{name}' extra" in str(error), error
                print(tilefill.full(1, 7)[0])
    """
    assert run_python(code).split() == ["7", "7"]


@pytest.mark.simulated
def test_launches_use_the_arrays_device_and_stream_and_are_checked(monkeypatch):
    monkeypatch.setattr(simulated_cuda.stream, "ptr", 1234)
    with simulated_cuda.installed() as driver:
        with simulated_cuda.Device(1):
            x = simulated_cuda.asarray(X)
        assert tilefill.pad_batch([x, x[:2], x[:, :3]]).device.id == 1
        assert driver.launches == [(101, 1234)] and driver.contexts() == []
        monkeypatch.setattr(simulated_cuda.stream, "is_capturing", lambda: True)
        tilefill.pad(x, 1, value=5)
        with pytest.raises(ValueError, match="capture"):
            tilefill.repeat(x, [1, 2, 3, 4, 5], 0)
        driver.next_status = driver.CUresult.CUDA_ERROR_LAUNCH_FAILED
        with pytest.raises(RuntimeError, match="LAUNCH_FAILED"):
            tilefill.tile(x, 2)
        assert driver.contexts() == []


@pytest.mark.sycl
def test_sycl_work_is_ordered_with_dpnps():
    dpnp = engines.require_device("sycl", "dpnp")
    for _ in range(10):
        x = dpnp.zeros(2**21, dtype="i4")
        x += 1
        result = tilefill.tile(x, 2)
        x += 1
        del x
        assert result.sycl_queue == dpnp.empty(0).sycl_queue and int(result.sum()) == 2**22


@pytest.mark.sycl
def test_a_level_zero_device_is_told_to_use_opencl():
    dpctl = engines.require_device("sycl", "dpctl")
    from tilefill._backends import sycl

    device = type("Device", (), {"backend": dpctl.backend_type.level_zero, "name": "a GPU"})
    with pytest.raises(ValueError, match="ONEAPI_DEVICE_SELECTOR=opencl"):
        sycl._kernel(None, None, device)


@pytest.mark.sycl
def test_the_newer_name_of_dpctls_builder_is_preferred(monkeypatch):
    dpnp = engines.require_device("sycl", "dpnp")
    from tilefill._backends import sycl

    program, new_name = sycl.dpctl.program, "create_kernel_bundle_from_source"
    build = getattr(program, new_name, None) or program.create_program_from_source
    monkeypatch.setattr(program, new_name, build, raising=False)
    monkeypatch.delattr(program, "create_program_from_source", raising=False)
    sycl._kernel.cache_clear()
    assert_same(dpnp.asnumpy(tilefill.tile(dpnp.asarray(X), 2)), np.tile(X, 2))


@pytest.mark.cuda
def test_torch_streams_graphs_and_gradients():
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
        pytest.skip("graph capture needs the caching allocator")
    with engines.start("cuda-torch") as engine:
        import torch

        x, stream, graph = engine.put(X), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)
            late = tilefill.pad(x + 1, 1, value=3)
        stream.synchronize()
        with torch.cuda.graph(graph):
            replayed = tilefill.pad(x, 1, value=3)
        x += 1
        graph.replay()
        for result in (late, replayed):
            assert_same(engine.get(result), np.pad(X + 1, 1, constant_values=3))
        assert torch.autograd.gradcheck(
            lambda t: tilefill.pad(t, 2, "reflect"), x.double().requires_grad_(), nondet_tol=1e-9
        )
