"""The real cuda-bindings and NVRTC over a mock driver, so that the CUDA path runs with no GPU.

The mock cannot run what NVRTC makes. Once that has reached it whole, it runs the same source built
as host C++, with a trap for the misaligned accesses that a GPU would fault on.
"""

import contextlib
import ctypes
import ctypes.util
import functools
import subprocess
import tempfile
from pathlib import Path

import pytest

from tilefill._backends.device.source import KERNEL_NAME, generate
from tilefill._run import registry

_BEFORE = """
#define __device__
#define __forceinline__ inline
#define __global__
#define __cvta_global_to_generic
struct alignas(16) uint4 { unsigned x, y, z, w; };
template <class T> static T min(T a, T b) { return a < b ? a : b; }
template <class T> static T max(T a, T b) { return a < b ? b : a; }
static void __stwb(uint4* pointer, uint4 value) { *pointer = value; }
static thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static unsigned __funnelshift_r(unsigned low, unsigned high, unsigned bits) {
  return ((unsigned long long)high << 32 | low) >> (bits & 31);
}
static unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned bits) {
  return ((unsigned long long)high << 32 | low) << min(bits, 32u) >> 32;
}
"""
_AFTER = f"""
extern "C" void launch(unsigned blocks, unsigned threads, void** arguments) {{
  Parameters p;
  __builtin_memcpy(&p, arguments[0], sizeof p);
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {KERNEL_NAME}(p);
}}
"""
_TRAPS = [
    "-fsanitize=alignment,signed-integer-overflow,shift,bounds",
    "-fsanitize-undefined-trap-on-error",
]
_folder = tempfile.TemporaryDirectory()
_Load = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
_Launched = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_ssize_t)


class Machine(ctypes.Structure):
    """That of mock_libcuda.c. `installed` adds the lists `launches` and `loaded`."""

    _fields_ = (
        ("version", ctypes.c_int),
        ("device_count", ctypes.c_int),
        ("capabilities", ctypes.c_int * 2),
        ("launch_status", ctypes.c_int),
        ("load", _Load),
        ("launched", _Launched),
    )


def _library(*arguments, source=None):
    path = Path(tempfile.mkdtemp(dir=_folder.name), "library.so")
    subprocess.run(["cc", "-shared", "-fPIC", *arguments, "-o", path], input=source, check=True)
    return ctypes.CDLL(path)


@functools.cache
def _for_the_host(variant):
    source = (_BEFORE + generate(variant) + _AFTER).encode()
    library = _library("-nostdlib", *_TRAPS, "-x", "c++", "-", source=source)
    return ctypes.cast(library.launch, ctypes.c_void_p).value


@functools.cache
def _machine():
    """From now on the bindings find the mock by its name. It shows no GPU until it is installed."""
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has a real driver, which the mock cannot stand beside")
    source = Path(__file__).with_name("mock_libcuda.c")
    return Machine.in_dll(_library("-Wl,-soname,libcuda.so.1", source), "machine")


@contextlib.contextmanager
def installed(version=13990, capabilities=(90, 90)):
    """The back end starts anew, on a machine with this driver and these GPUs."""
    pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
    from tilefill._backends import cuda

    machine, built, build = _machine(), [], cuda.build

    def remembering(variant, target):
        built.append((build(variant, target), _for_the_host(variant)))
        return built[-1][0]

    def load(address):
        code, kernel = built[-1]
        machine.loaded.append(code)
        return kernel if ctypes.string_at(address, len(code)) == code else None

    def forget():
        cuda._context.cache_clear(), cuda._function.cache_clear(), registry._changed()

    machine.version, machine.device_count = version, len(capabilities)
    machine.capabilities, machine.launch_status = capabilities, 0
    machine.launches, machine.loaded, machine.load = [], [], _Load(load)
    machine.launched = _Launched(lambda *where: machine.launches.append(where))
    fresh = registry.Backend("cuda", "cuda", 10, registry._backends["cuda"].start)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda, "build", remembering)
        patch.setitem(registry._backends, "cuda", fresh)
        forget()
        try:
            yield machine
        finally:
            machine.device_count = 0
            forget()
