"""Builds generated kernels with NVRTC and launches them on the caller's own stream."""

import ctypes
import functools
from typing import Any, NamedTuple

from cuda.bindings import driver, nvrtc

from .._errors import BackendUnavailableError
from .device.launch import DeviceLaunch, Submission
from .device.source import BLOCK, KERNEL_NAME, generate
from .device.variant import Variant

_OLDEST_CUDA = 12  # which brought the driver's libraries of kernels


class Target(NamedTuple):
    architecture: int  # 90 for sm_90
    is_ptx: bool = False  # which the driver compiles further


def _checked(returned: tuple[Any, ...]) -> Any:
    status, *values = returned
    if status:
        kind = MemoryError if "OUT_OF_MEMORY" in status.name else RuntimeError
        raise kind(f"CUDA reported {status.name}")
    return values[0] if len(values) == 1 else values


def check_available() -> None:
    """That this driver and NVRTC can run a kernel on one of the GPUs at least."""
    try:
        _checked(driver.cuInit(0))
    except Exception as error:
        raise RuntimeError(
            f"no usable NVIDIA GPU ({str(error).splitlines()[0]}); install the NVIDIA driver"
        ) from error
    problems = []
    for index in range(_checked(driver.cuDeviceGetCount())):
        try:
            _target(index)
            return
        except BackendUnavailableError as error:
            problems.append(str(error))
    raise RuntimeError(problems[0] if problems else "the NVIDIA driver shows no GPU")


def _target(index: int) -> Target:
    device, attribute = _checked(driver.cuDeviceGet(index)), driver.CUdevice_attribute
    ask = driver.cuDeviceGetAttribute
    major = _checked(ask(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = _checked(ask(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    driver_version = divmod(_checked(driver.cuDriverGetVersion()) // 10, 100)
    try:
        nvrtc_version = tuple(_checked(nvrtc.nvrtcVersion()))
        known = _checked(nvrtc.nvrtcGetSupportedArchs())
    except Exception:
        nvrtc_version, known = (), []
    return choose_target(10 * major + minor, driver_version, nvrtc_version, known)


def choose_target(
    gpu: int, driver_version: tuple[int, ...], nvrtc_version: tuple[int, ...], known: list[int]
) -> Target:
    """Given the architectures that NVRTC knows, if it is there. Raises what to install."""
    has_driver = "the driver is for CUDA {}.{}".format(*driver_version)
    is_old = driver_version[0] == 12 or gpu < 75  # CUDA 13 builds for nothing older
    install = f"install tilefill with its '{'cuda12' if is_old else 'cuda13'}' extra"
    if driver_version[0] < _OLDEST_CUDA:
        raise BackendUnavailableError(f"{has_driver}; install one for CUDA {_OLDEST_CUDA} or later")
    if not nvrtc_version:
        raise BackendUnavailableError(f"NVRTC is missing; {install}")
    has_nvrtc = "NVRTC {}.{}".format(*nvrtc_version)
    if nvrtc_version[0] > driver_version[0]:
        raise BackendUnavailableError(f"{has_driver}, too old for {has_nvrtc}; {install}")
    if gpu in known:
        return Target(gpu)
    if gpu < min(known):
        advice = install if nvrtc_version[0] > _OLDEST_CUDA else "use a newer GPU"
        raise BackendUnavailableError(f"{has_nvrtc} cannot build for this sm_{gpu} GPU; {advice}")
    # Machine code runs under any driver of its major version, but PTX needs one that is as new.
    if nvrtc_version > driver_version:
        problem = f"{has_nvrtc} does not know this sm_{gpu} GPU, and {has_driver}"
        raise BackendUnavailableError(f"{problem}; install a newer driver")
    return Target(max(each for each in known if each < gpu), is_ptx=True)


@functools.cache  # also since a driver that loads lazily goes on reading the code
def build(variant: Variant, target: Target) -> bytes:
    program = _checked(nvrtc.nvrtcCreateProgram(generate(variant).encode(), b"tilefill", 0, [], []))
    try:
        kind = "compute" if target.is_ptx else "sm"
        option = f"--gpu-architecture={kind}_{target.architecture}".encode()
        (status,) = nvrtc.nvrtcCompileProgram(program, 1, [option])
        if status:
            log = _fetched(program, "ProgramLog").rstrip(b"\0").decode()
            raise RuntimeError(f"NVRTC reported {status.name}: {log}")
        return _fetched(program, "PTX" if target.is_ptx else "CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetched(program: Any, what: str) -> bytes:
    buffer = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, buffer))
    return bytes(buffer)


@functools.cache
def _context(index: int) -> int:
    """The primary context, which is the one that array libraries use."""
    return int(_checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(index)))))


@functools.cache
def _function(variant: Variant, index: int) -> Any:
    code = build(variant, _target(index))
    library = _checked(driver.cuLibraryLoadData(code, [], [], 0, [], [], 0))
    kernel = _checked(driver.cuLibraryGetKernel(library, KERNEL_NAME.encode()))
    return _checked(driver.cuKernelGetFunction(kernel))


def _submit(queue: tuple[int, int], work: Submission) -> None:
    # work.owners need not be held: the libraries reuse freed memory only in stream order.
    index, stream = queue
    context = _context(index)
    # A new thread has no current context, and another device's may be current.
    switches = int(_checked(driver.cuCtxGetCurrent())) != context
    if switches:
        _checked(driver.cuCtxPushCurrent(context))
    try:
        function = _function(work.variant, index)
        arguments = ctypes.c_char_p(work.parameters)  # an array of one pointer, to the struct
        grid, block = (-(-work.threads // BLOCK), 1, 1), (BLOCK, 1, 1)
        pointers = ctypes.addressof(arguments)
        _checked(driver.cuLaunchKernel(function, *grid, *block, 0, stream, pointers, 0))
    finally:
        if switches:
            _checked(driver.cuCtxPopCurrent())


prepare = functools.partial(DeviceLaunch, submit=_submit)
