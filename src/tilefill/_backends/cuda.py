"""Builds generated kernels with NVRTC and launches them on the caller's own stream."""

import ctypes
import functools
from typing import Any

from cuda.bindings import driver, nvrtc
from cuda.core import Program, ProgramOptions

from .device.launch import DeviceLaunch, Submission
from .device.source import KERNEL_NAME, Variant, generate

_BLOCK = 256
_PIECES_PER_THREAD = 2
_MOST_BLOCKS = 2**31 - 1  # the kernel loops over whatever the grid does not cover


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status:
        kind = MemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"CUDA reported {status.name}")
    return values[0] if values else None


def check_available() -> None:
    try:
        _checked(driver.cuInit(0))
    except Exception as error:
        raise RuntimeError(
            f"no usable NVIDIA GPU ({str(error).splitlines()[0]}); install the NVIDIA driver"
        ) from error
    try:
        _checked(nvrtc.nvrtcVersion())
    except Exception as error:
        raise RuntimeError("NVRTC is missing; install tilefill with its 'cuda' extra") from error


def compile_cubin(variant: Variant, architecture: str) -> bytes:
    options = ProgramOptions(arch=architecture, std="c++17")
    return bytes(Program(generate(variant), code_type="c++", options=options).compile("cubin").code)


@functools.cache
def _context(index: int) -> Any:
    """The primary context, which is the one that array libraries use."""
    return _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index))))


@functools.cache
def _function(variant: Variant, index: int) -> tuple[Any, bytes]:
    """The code is cached with the function, since a driver that loads lazily still reads it."""
    device, attribute = _checked(driver.cuDeviceGet(index)), driver.CUdevice_attribute
    ask = driver.cuDeviceGetAttribute
    major = _checked(ask(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = _checked(ask(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    cubin = compile_cubin(variant, f"sm_{major}{minor}")
    library = _checked(driver.cuLibraryLoadData(cubin, [], [], 0, [], [], 0))
    kernel = _checked(driver.cuLibraryGetKernel(library, KERNEL_NAME.encode()))
    return _checked(driver.cuKernelGetFunction(kernel)), cubin


def _submit(queue: tuple[int, int], work: Submission) -> None:
    # work.owners need not be held: the libraries reuse freed memory only in stream order.
    index, stream = queue
    context = _context(index)
    # A new thread has no current context, and another device's may be current.
    switches = int(_checked(driver.cuCtxGetCurrent())) != int(context)
    if switches:
        _checked(driver.cuCtxPushCurrent(context))
    try:
        function, _ = _function(work.variant, index)
        blocks = min(-(-work.pieces // (_BLOCK * _PIECES_PER_THREAD)), _MOST_BLOCKS)
        arguments = ctypes.c_char_p(work.parameters)  # an array of one pointer, to the struct
        grid, block, pointers = (blocks, 1, 1), (_BLOCK, 1, 1), ctypes.addressof(arguments)
        _checked(driver.cuLaunchKernel(function, *grid, *block, 0, stream, pointers, 0))
    finally:
        if switches:
            _checked(driver.cuCtxPopCurrent())


prepare = functools.partial(DeviceLaunch, submit=_submit)
