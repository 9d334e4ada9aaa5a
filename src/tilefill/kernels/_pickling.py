"""A kernel is pickled as what it was configured with, and so under its public class.

Loading does not ask the registry, so that a back end or an operation may be registered later.
"""

import copyreg
from collections import namedtuple
from typing import Any

import numpy as np

from .._plan import Map
from .._run.execute import copy_job, create
from . import _operations
from ._builtin import PlanKernel
from ._custom import CustomKernel
from ._definition import Inputs
from ._kernel import Kernel
from ._operations import OPERATIONS

_KEPT = ("_configuration", "_device", "_runs_on")


def _kept(state: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key[0] != "_" or key in _KEPT}


def _reduce(kernel: Kernel) -> tuple[Any, ...]:
    state = _kept(vars(kernel))
    if isinstance(kernel, PlanKernel) and kernel.name == "onnx.ConstantOfShape":
        _, adapter, stored = kernel._draft.source  # the caller's value may have changed since
        value = create(copy_job(stored, adapter))
        state["_configuration"] = kernel._configuration[0], {"value": value}
    return object.__new__, (Kernel,), state


def _restore(kernel: Kernel, state: dict[str, Any]) -> None:
    vars(kernel).update(_kept(state))
    # In version 0.2 a user's own operation could have one of ONNX's names. It has no `_runs_on`.
    kind: Any = PlanKernel if kernel.name in OPERATIONS or "_runs_on" in state else CustomKernel
    kernel.__class__ = kind if type(kernel) is Kernel else type(kernel)
    inputs, attrs = state.get("_configuration") or _configuration_in_version_0_1(state)
    kind.__init__(kernel, kernel.name, inputs, attrs, kernel.backend)


def _configuration_in_version_0_1(state: dict[str, Any]) -> tuple[Inputs, Inputs]:
    """Version 0.1 pickled every attribute, but kept a built-in kernel's attrs only as a plan."""
    name, inputs = state["name"], dict(state["_inputs"])
    for key, (adapter, _) in state["_specs"].items():
        if type(inputs[key]) is np.ndarray:  # which NumPy unpickles in the machine's byte order
            inputs[key] = inputs[key].astype(adapter.dtype, copy=False)
    if name not in OPERATIONS:
        return inputs, state["_attrs"]
    plan, adapter, value, constant, _ = state["_operation"]
    inputs |= {key: sizes if sizes.size else [] for key, sizes in state["_sizes"].items()}
    if name == "Fill" and not inputs:
        value = create(copy_job(value.astype(adapter.dtype), adapter))
        inputs = {"dims": plan.shape, "value": value}
    if isinstance(constant, np.ndarray):
        inputs["constant_value"] = create(copy_job(constant.astype(adapter.dtype), adapter))
    maps = [axis.map for axis in plan.axes]
    if name == "MirrorPad":
        return inputs, {"mode": "reflect" if Map.REFLECT in maps else "symmetric"}
    if name == "Repeat" and len(maps) > 1:  # with one axis, flattening is the same
        return inputs, {"axis": [kind is Map.IDENTITY for kind in maps].index(False)}
    return inputs, {}


# What version 0.1 pickled as a kernel's `_operation`.
vars(_operations)["Operation"] = namedtuple("Operation", "plan adapter value constant counts")
copyreg.pickle(PlanKernel, _reduce)
copyreg.pickle(CustomKernel, _reduce)
Kernel.__setstate__ = _restore  # type: ignore[attr-defined]
