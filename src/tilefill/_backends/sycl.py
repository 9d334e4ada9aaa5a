"""Builds generated kernels as OpenCL C and submits them to the array's own SYCL queue."""

import functools
from typing import Any

import dpctl
import dpctl.program
import dpctl.utils

from .._errors import BackendUnavailableError
from .device.launch import DeviceLaunch, Submission
from .device.source import BLOCK, KERNEL_NAME, generate
from .device.variant import Variant


def check_available() -> None:
    if not dpctl.get_devices(backend="opencl"):
        raise RuntimeError(
            "there is no OpenCL device; install your GPU's OpenCL driver, "
            "or intel-opencl-rt with OCL_ICD_FILENAMES set to its libintelocl.so"
        )


@functools.cache
def _kernel(variant: Variant, context: Any, device: Any) -> Any:
    if device.backend != dpctl.backend_type.opencl:
        raise BackendUnavailableError(
            f"the {device.backend.name} device {device.name!r} cannot build kernels from source; "
            "create arrays with device='opencl:gpu', or set ONEAPI_DEVICE_SELECTOR=opencl:*"
        )
    # The second name is the only one in dpctl 0.22, and is deprecated after it.
    build = (
        getattr(dpctl.program, "create_kernel_bundle_from_source", None)
        or dpctl.program.create_program_from_source
    )
    divides = variant.numbers is not None and variant.numbers.divides
    options = "-cl-fp32-correctly-rounded-divide-sqrt" if divides else ""
    program = build(dpctl.SyclQueue(context, device), generate(variant), options)
    return program.get_sycl_kernel(KERNEL_NAME)


def _submit(queue: Any, work: Submission) -> None:
    kernel = _kernel(work.variant, queue.sycl_context, queue.sycl_device)
    argument = dpctl.RawKernelArg(work.parameters)
    work_items = -(-work.threads // BLOCK) * BLOCK
    # The queues are out of order; this is how dpctl's users chain their work and hold its memory.
    order = dpctl.utils.SequentialOrderManager[queue]
    event = queue.submit_async(kernel, [argument], [work_items], None, order.submitted_events)
    order.add_event_pair(queue._submit_keep_args_alive((argument, *work.owners), [event]), event)


prepare = functools.partial(
    DeviceLaunch, submit=_submit, is_cpu=lambda queue: queue.sycl_device.is_cpu
)
