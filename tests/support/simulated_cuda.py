"""Stand-ins for the CUDA driver and CuPy, so that the CUDA path runs where there is no GPU.

The generated CUDA source is built as host C++, with a trap for the misaligned accesses that a GPU
would fault on. This checks our side of the launch. It says nothing about the real driver.
"""

import contextlib
import ctypes
import functools
import subprocess
import sys
import tempfile
import threading
import types
from pathlib import Path

import numpy as np
import pytest

from tilefill._backends.device.source import KERNEL_NAME, generate
from tilefill._libraries import lookup
from tilefill._run import registry

_BEFORE = """
#define __device__
#define __forceinline__ inline
#define __global__
#define __grid_constant__
#define __cvta_global_to_generic
struct alignas(16) uint4 { unsigned x, y, z, w; };
static void __stwb(uint4* pointer, uint4 value) { *pointer = value; }
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx, gridDim;
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
  return ((unsigned long long)high << 32 | low) >> (bits & 31);
}
"""
_AFTER = f"""
extern "C" void launch(unsigned blocks, unsigned threads, void** arguments) {{
  Parameters p;
  __builtin_memcpy(&p, arguments[0], sizeof p);
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {KERNEL_NAME}(p);
}}
"""
_folder = tempfile.TemporaryDirectory()


@functools.cache
def _build(variant, architecture):
    library = Path(tempfile.mkdtemp(dir=_folder.name), "kernel.so")
    flags = [
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-fsanitize=alignment",
        "-fsanitize-undefined-trap-on-error",
    ]
    source = (_BEFORE + generate(variant) + _AFTER).encode()
    subprocess.run(["c++", *flags, "-x", "c++", "-", "-o", library], input=source, check=True)
    return bytes(library)


class Driver:
    """Like the real one, it refuses a launch on a thread that has no current context."""

    def __init__(self, real):
        self.CUresult, self.CUdevice_attribute = real.CUresult, real.CUdevice_attribute
        self.ok, self.launches, self.local = real.CUresult.CUDA_SUCCESS, [], threading.local()
        self.next_status = self.ok

    def contexts(self):
        return self.local.__dict__.setdefault("contexts", [])

    def cuDeviceGet(self, index):
        return self.ok, index

    def cuDeviceGetAttribute(self, attribute, device):
        return self.ok, 9

    def cuDevicePrimaryCtxRetain(self, device):
        return self.ok, 100 + device

    def cuCtxGetCurrent(self):
        return self.ok, ([0, *self.contexts()])[-1]

    def cuCtxPushCurrent(self, context):
        self.contexts().append(context)
        return (self.ok,)

    def cuCtxPopCurrent(self):
        return self.ok, self.contexts().pop()

    def cuLibraryLoadData(self, code, *options):
        return self.ok, ctypes.CDLL(code.decode())

    def cuLibraryGetKernel(self, library, name):
        return self.ok, library[name.decode()] and library.launch

    def cuKernelGetFunction(self, kernel):
        return self.ok, kernel

    def cuLaunchKernel(
        self, function, blocks, y, z, threads, ty, tz, shared, stream, arguments, extra
    ):
        if not self.contexts():
            return (self.CUresult.CUDA_ERROR_INVALID_CONTEXT,)
        self.launches.append((self.contexts()[-1], stream))
        function(blocks, threads, ctypes.c_void_p(arguments))
        return (self.next_status,)


class Device(contextlib.AbstractContextManager):
    current = 0

    def __init__(self, index):
        self.id = index

    def __enter__(self):
        self.previous, Device.current = Device.current, self.id

    def __exit__(self, *error):
        Device.current = self.previous


class ndarray:
    def __init__(self, host, device=None):
        self.host, self.device = host, device or Device(Device.current)
        self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)

    def __getitem__(self, index):
        return ndarray(self.host[index], self.device)

    def transpose(self, axes):
        return ndarray(self.host.transpose(axes), self.device)

    def reshape(self, shape):
        return ndarray(self.host.reshape(shape), self.device)

    def get(self):
        return self.host.copy()


def asarray(host, order="C"):
    return ndarray(np.array(host, order=order))


stream = types.SimpleNamespace(ptr=0, is_capturing=lambda: False)
cupy = types.SimpleNamespace(
    ndarray=ndarray,
    asarray=asarray,
    empty=lambda shape, dtype=float: ndarray(np.empty(shape, dtype)),
    cuda=types.SimpleNamespace(Device=Device, get_current_stream=lambda index: stream),
)


@contextlib.contextmanager
def installed():
    pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
    from tilefill._backends import cuda

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.delitem(sys.modules, "tilefill._libraries.cupy", raising=False)
        patch.setattr(cuda, "driver", Driver(cuda.driver))
        patch.setattr(cuda, "compile_cubin", _build)
        patch.setitem(
            registry._backends, "cuda", registry.Backend("cuda", "cuda", 10, lambda: cuda)
        )
        try:
            cuda._context.cache_clear(), cuda._function.cache_clear(), registry._changed()
            yield cuda.driver
        finally:
            cuda._context.cache_clear(), cuda._function.cache_clear(), registry._changed()
            lookup.by_type.pop(ndarray, None)
            sys.modules.pop("tilefill._libraries.cupy", None)
            lookup.load.cache_clear()
