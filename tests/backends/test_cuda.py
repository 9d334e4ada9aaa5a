"""The CUDA back end with no GPU: what NVRTC builds, and what reaches the mock driver."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import engines, mock_cuda, mock_cupy
from support.arrays import assert_same
from support.processes import run_python

import tilefill
from tilefill import kernels
from tilefill._run import registry

pytest.importorskip("cuda.bindings", reason="the cuda13 extra is not installed")
from tilefill._backends import cuda

pytestmark = pytest.mark.simulated
X = np.arange(35, dtype=np.float32).reshape(5, 7)


def ptx_of(call, *arrays):
    """A GPU that NVRTC does not know gets PTX."""
    with mock_cuda.installed(capabilities=(990,)) as machine, mock_cupy.installed():
        call(*map(mock_cupy.asarray, arrays))
        return machine.loaded[-1]


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8", "c16"])
def test_every_map_has_wide_stores_and_no_division_or_local_memory(dtype):
    for call in [
        lambda x: tilefill.tile(x, (2, 3)),
        lambda x: tilefill.repeat(x, 3, 1),
        lambda x: tilefill.repeat(x, [1, 2, 0] * 11, 1),
        lambda x: tilefill.pad(x, 1),
        lambda x: tilefill.pad(x, 1, constant_values=(1, 2)),
        lambda x: tilefill.pad(x, 1, "reflect"),
        lambda x: tilefill.pad_batch([x, x[:, :20]]),
        lambda x: tilefill.pack([x[0], x[1, :20]]),
    ]:
        ptx = ptx_of(call, np.ones((3, 33), dtype))
        assert re.search(rb"st\.global(\.\w+)?\.v4\.", ptx)
        assert not any(word in ptx for word in (b"div.", b"rem.", b".local"))


@pytest.mark.parametrize("result", ["float16", "float32", "float64"])
def test_every_step_of_a_conversion_is_rounded(result):
    def convert(x):
        return tilefill.pad(x, 1, dtype=result, scale=3, mean=5, std=7)

    bits = b"64" if result == "float64" else b"32"
    for source in ("uint8", "int64", "float16", "float64"):
        ptx = ptx_of(convert, X.astype(source))
        steps = set(re.findall(rb"\b(?:fma|mad|sub|div|rcp)\.[\w.]*f(?:32|64)", ptx))
        assert steps == {b"sub.rn.f" + bits, b"div.rn.f" + bits}


KNOWN_TO = {12: [50, 60, 70, 75, 80, 90, 100, 120], 13: [75, 80, 90, 100, 120, 121], 0: []}


@pytest.mark.parametrize(
    ("gpu", "driver", "nvrtc", "outcome"),
    [
        (90, (13, 0), (13, 5), cuda.Target(90)),
        (70, (13, 0), (12, 8), cuda.Target(70)),
        (121, (13, 0), (12, 8), cuda.Target(120, is_ptx=True)),
        (130, (13, 2), (13, 5), "newer driver"),
        (90, (12, 8), (13, 0), "too old for NVRTC 13.0; .*'cuda12' extra"),
        (70, (13, 0), (13, 0), "cannot build for this sm_70 GPU; .*'cuda12' extra"),
        (35, (12, 0), (12, 8), "use a newer GPU"),
        (90, (12, 4), (), "NVRTC is missing; .*'cuda12' extra"),
        (90, (13, 0), (), "NVRTC is missing; .*'cuda13' extra"),
        (80, (11, 8), (12, 8), "install one for CUDA 12"),
    ],
)
def test_the_driver_nvrtc_and_gpu_must_suit_each_other(gpu, driver, nvrtc, outcome):
    known = KNOWN_TO[nvrtc[0] if nvrtc else 0]
    if isinstance(outcome, cuda.Target):
        assert cuda.choose_target(gpu, driver, nvrtc, known) == outcome
    else:
        with pytest.raises(ValueError, match=outcome):
            cuda.choose_target(gpu, driver, nvrtc, known)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"capabilities": ()}, "no usable NVIDIA GPU"),
        ({"capabilities": (35,)}, "sm_35"),
        ({"version": 11080}, "is for CUDA 11.8"),
    ],
)
def test_the_back_end_is_not_ready_unless_a_kernel_can_run(machine, words):
    with mock_cuda.installed(**machine), pytest.raises(ValueError, match=words):
        registry.started("cuda")


def test_each_gpu_gets_its_own_code_or_error():
    with mock_cuda.installed(capabilities=(35, 80)) as machine, mock_cupy.installed():
        with pytest.raises(ValueError, match="sm_35"):
            tilefill.tile(mock_cupy.asarray(X), 2)
        with mock_cupy.Device(1):
            assert_same(tilefill.tile(mock_cupy.asarray(X), 2).get(), np.tile(X, 2))
        assert [code[:4] for code in machine.loaded] == [b"\x7fELF"]
        assert cuda._target(1) == cuda.Target(80)


def test_a_launch_has_the_arrays_context_and_is_checked():
    with mock_cuda.installed() as machine, mock_cupy.installed():
        with mock_cupy.Device(1):
            x, counts = mock_cupy.asarray(X), mock_cupy.asarray([1, 0, 2, 1, 1])
        assert tilefill.repeat(x, counts, 0).device.id == 1
        assert machine.launches == [(101, 0)]
        machine.launch_status = cuda.driver.CUresult.CUDA_ERROR_LAUNCH_FAILED
        with pytest.raises(RuntimeError, match="LAUNCH_FAILED"):
            tilefill.tile(x, 2)
        assert int(cuda.driver.cuCtxGetCurrent()[1]) == 0


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_launches_follow_the_stream_and_a_capture_refuses_tables(library, monkeypatch):
    with engines.start(f"mock-{library}") as engine, mock_cuda.installed() as machine:
        stream, x = pytest.importorskip(f"support.mock_{library}").stream, engine.put(X)
        monkeypatch.setattr(stream, "ptr", 1234)
        tilefill.pad_batch([x, x[:2], x[:, :3]])
        monkeypatch.setattr(stream, "is_capturing", lambda: True)
        tilefill.pad(x, 1, value=5, mean=1, std=2)
        for counts in ([1, 2, 3, 4, 5], engine.put(np.arange(5))):
            with pytest.raises(ValueError, match="capture"):
                tilefill.repeat(x, counts, 0)
        assert machine.launches == [(100, 1234)] * 2


@pytest.mark.parametrize("size", [17, 33, 255, 256])
def test_a_capture_takes_any_value_of_up_to_256_bytes(size, monkeypatch):
    with engines.start("mock-cupy") as engine:
        value, out = np.arange(size).astype("u1"), engine.put(np.zeros((64, size), "u1"))
        monkeypatch.setattr(mock_cupy.stream, "is_capturing", lambda: True)
        assert_same(engine.get(tilefill.fill(out, value)), np.tile(value, (64, 1)))


def test_a_backward_pass_waits_for_no_transfer(monkeypatch):
    with engines.start("mock-torch") as engine:
        from support import mock_torch

        x, std = engine.put(X).requires_grad_(), np.float32([[1], [2], [4], [8], [16]])
        monkeypatch.setattr(mock_torch.stream, "is_capturing", lambda: True)
        result = tilefill.copy(x, scale=3, std=std)
        is_gpu = mock_torch._is_gpu
        monkeypatch.setattr(mock_torch, "_is_gpu", lambda to: is_gpu(to) and pytest.fail("sent"))
        result.backward(result.detach() * 0 + 1)
        assert x.grad.tolist() == (np.ones_like(X) / std * 3).tolist()


def test_our_cast_is_kept_out_of_cuda_graphs():
    torch = pytest.importorskip("torch")
    import tilefill.torch  # noqa: F401

    assert torch.Tag.cudagraph_unsafe in torch.ops.tilefill.cast.default.tags


def test_cupy_arrays_on_another_device_are_fetched_with_it_current():
    with mock_cuda.installed(capabilities=(90, 90)), mock_cupy.installed():
        with mock_cupy.Device(1):
            offsets = mock_cupy.asarray(np.array([0, 2]))
        assert tilefill.Ragged(np.arange(2), offsets)[0].tolist() == [0, 1]


def test_a_gpu_tensor_whose_memory_has_shrunk_or_moved_is_refused():
    class Moving:
        def __array__(self, dtype=None, copy=None):
            x.untyped_storage().resize_(1 << 20)
            return np.array(1)

    with engines.start("mock-torch") as engine:
        for call in (
            lambda x: tilefill.pad_batch([x], Moving()),
            lambda x: tilefill.copy(x, mean=Moving()),
        ):
            x = engine.put(X)
            with pytest.raises(ValueError, match="shrunk or moved"):
                call(x)
        x.untyped_storage().resize_(X.nbytes - 1)
        with pytest.raises(ValueError, match="shrunk or moved"):
            tilefill.tile(x, 2)


def test_the_gradient_of_counts_on_the_device():
    with engines.start("mock-torch") as engine:
        x, counts = engine.put(X[0]).requires_grad_(), engine.put(np.arange(7))
        result = tilefill.repeat(x, counts)
        counts += 1
        result.sum().backward()
        assert x.grad.tolist() == list(range(7))


def test_a_registered_kernel_gets_its_counts_on_the_host(restored_registry):
    with engines.start("mock-cupy") as engine:
        seen = []
        kernels.register("Repeat", "cuda", lambda call: seen.append(call.inputs["repeats"]))
        tilefill.repeat(engine.put(X), engine.put(np.arange(5)), 0)
        assert_same(seen[0], np.arange(5))


def test_cupy_on_rocm_never_reaches_the_driver():
    with mock_cuda.installed() as machine, mock_cupy.installed(is_hip=True):
        with pytest.raises(ValueError, match="no back end serves rocm"):
            tilefill.tile(mock_cupy.asarray(X), 2)
        assert not machine.launches and not registry._backends["cuda"].started


def test_pytorch_on_rocm_never_reaches_the_driver():
    pytest.importorskip("torch")
    code = """
        import sys, pytest, torch, tilefill
        torch.version.hip = "7.0"
        from support import mock_torch
        with mock_torch.installed():
            x = torch.arange(2, device="cuda")
            with pytest.raises(ValueError, match="no back end serves rocm"):
                tilefill.kernels.run("Tile", {"input": x, "multiples": [2]})
            with pytest.raises(ValueError, match="no back end serves rocm"):
                steps = tilefill.Quantization(0.5, 1)
                tilefill.full(3, 1, torch.quint8, device="cuda", quantization=steps)
            print(tilefill.tile(x, 2).tolist(), "tilefill._backends.cuda" in sys.modules)
    """
    assert run_python(code, PYTHONPATH=str(Path(__file__).parents[1])) == "[0, 1, 0, 1] False"
