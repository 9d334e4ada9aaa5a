"""Jobs, and how one is run. Importing this registers the built-in back ends."""

import importlib
from types import ModuleType

from .._backends import Launch, cpu, numpy
from .._plan import Plan
from .._plan.lowering import Strides
from .._values.conversion import Conversion
from . import exiting as exiting
from . import lending as lending
from . import registry
from .calls import BUILT_IN, KERNELS, BuiltinKernel


def _add(name: str, kernel: BuiltinKernel) -> None:
    BUILT_IN[name] = kernel
    for operation in KERNELS:
        registry.register(operation, name, kernel)


def _add_device(name: str, extra: str) -> None:
    """Its module, and so its extra, is imported only when the back end starts."""

    def start() -> ModuleType:
        try:
            module = importlib.import_module(f".._backends.{name}", __name__)
        except ImportError as error:
            raise ImportError(f"{error}; install tilefill with its {extra}") from error
        module.check_available()
        return module

    def prepare(plan: Plan, strides: Strides, conversion: Conversion | None) -> Launch:
        launch: Launch = registry.started(name).context.prepare(plan, strides, conversion)
        return launch

    registry.register_backend(name, start, priority=10, device=name)
    _add(name, BuiltinKernel(prepare))


registry.register_backend("cpu", priority=10)
_add("cpu", BuiltinKernel(cpu.prepare))
_add_device("cuda", "'cuda13' extra, or 'cuda12' for CUDA 12")
_add_device("sycl", "'sycl' extra")
registry.register_backend("numpy", priority=0)
_add("numpy", BuiltinKernel(numpy.prepare))
