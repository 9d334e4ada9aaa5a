"""Every way in which a plan can be run, so that one suite serves them all."""

import contextlib
import importlib.util
import os
from dataclasses import dataclass

import numpy as np
import pytest

import tilefill
from support import mock_cuda, mock_cupy
from tilefill import _tilefill_native
from tilefill._backends.device import fitting
from tilefill._run import registry


@dataclass
class Engine:
    backend: str
    put: object = np.asarray  # a contiguous NumPy array into the engine's library
    get: object = np.asarray
    reverses: bool = True  # the library has negative strides
    examples: int = 60  # for each property; devices build a kernel for most
    holds_numpy: bool = False  # its arrays are stand-ins around NumPy's

    @property
    def on_host(self):
        return self.backend in ("cpu", "numpy")

    @property
    def takes_bfloat16(self):
        """That of ml_dtypes, which the real device libraries do not."""
        return self.on_host or self.holds_numpy


HOST = Engine("cpu")
_BEST, *_VARIANTS = [
    f"{isa}{variant}"
    for isa in _tilefill_native.instruction_sets()
    for variant in ("", "+threads", "+threads+streaming")
]
HOST_ENGINES = [
    "numpy",
    _BEST,
    *[pytest.param(name, marks=pytest.mark.costly("host")) for name in _VARIANTS],
]
DEVICE_ENGINES = [
    *[
        pytest.param(name, marks=[pytest.mark.simulated, pytest.mark.costly("simulated")])
        for name in ("mock-cupy+turns", "mock-torch")
    ],
    *[
        pytest.param(name, marks=[pytest.mark.sycl, pytest.mark.costly("sycl")])
        for name in ("sycl", "sycl+wide+turns")
    ],
    *[
        pytest.param(name, marks=pytest.mark.cuda)
        for name in ("cuda-torch", "cuda-cupy+turns", "cuda-cupy+wide")
    ],
]
# So that a device treats small arrays as it does large ones.
_EAGER = fitting.GPU_PACE._replace(enough_threads=1, hop=3)
_TURNS = {"GPU_PACE": _EAGER, "CPU_PACE": _EAGER, "BAND": 3, "BAND_BYTES": 16, "MOST_THREADS": 400}
_FORCED = {"wide": {"NARROW_LIMIT": 0}, "turns": _TURNS}


@contextlib.contextmanager
def tuned(isa=None, threads=False, streaming=False):
    """Forces the thresholds low, so that small arrays take the paths of large ones."""
    before, threads_before = _tilefill_native.tuning(), tilefill.get_num_threads()
    _tilefill_native.tune(
        isa or before[0], 4 if threads else before[1], 0 if streaming else before[2]
    )
    tilefill.set_num_threads(3 if threads else threads_before)
    try:
        yield
    finally:
        _tilefill_native.tune(*before)
        tilefill.set_num_threads(threads_before)


def require_device(backend, library):
    """`make test-sycl` and `make test-cuda` name their back end, which then may not be skipped."""
    try:
        registry.started(backend)
    except ValueError as error:
        if os.environ.get("TILEFILL_TEST_REQUIRES") == backend:
            raise
        pytest.skip(str(error))
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    return importlib.import_module(library)


def _with_tensors(torch, **options):
    def get(result):  # a Fill from attrs has no input to follow, and may come back in CuPy
        return result.cpu().numpy() if isinstance(result, torch.Tensor) else result.get()

    return Engine("cuda", lambda a: torch.from_numpy(a.copy()).to("cuda"), get, False, **options)


@contextlib.contextmanager
def start(name):
    kind, *options = name.split("+")
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        if forced := [item for option in options for item in _FORCED.get(option, {}).items()]:
            for constant, value in forced:
                patch.setattr(fitting, constant, value)
            stack.callback(registry._changed)
            registry._changed()
        if kind == "numpy":
            stack.enter_context(tilefill.use_backend("numpy"))
            yield Engine("numpy", examples=150)
        elif kind == "sycl":
            dpnp = require_device("sycl", "dpnp")
            yield Engine("sycl", dpnp.asarray, dpnp.asnumpy, examples=30)
        elif kind == "cuda-cupy":
            cupy = require_device("cuda", "cupy")
            if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):  # pools hide overruns
                cupy.cuda.set_allocator(None)
            # As a vector, since CuPy fills a 0-D array and so loses the sign of -0.0.
            yield Engine("cuda", lambda a: cupy.asarray(a.flatten()).reshape(a.shape), cupy.asnumpy)
        elif kind == "cuda-torch":
            torch = require_device("cuda", "torch")
            if not torch.cuda.is_available():
                pytest.skip("this build of PyTorch has no CUDA")
            yield _with_tensors(torch)
        elif kind == "mock-torch":
            torch = pytest.importorskip("torch")
            from support import mock_torch

            stack.enter_context(mock_cuda.installed())
            stack.enter_context(mock_torch.installed())
            yield _with_tensors(torch, examples=8)
        elif kind == "mock-cupy":
            stack.enter_context(mock_cuda.installed())
            stack.enter_context(mock_cupy.installed())
            yield Engine(
                "cuda", mock_cupy.asarray, lambda a: a.get(), examples=15, holds_numpy=True
            )
        else:
            stack.enter_context(tuned(kind, "threads" in options, "streaming" in options))
            yield Engine("cpu")
