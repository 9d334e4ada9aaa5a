"""Tensors that are traced, transformed, subclassed, or on a device that we have no back end for."""

import itertools
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..._plan import Map, Shape
from ..._plan.layout import in_order
from ..._run.adapter import Adapter
from ..._run.checks import check_out_shape, check_out_strides
from ..._run.execute import copy_job, execute
from ..._run.job import Job, Placeholder, Target
from ..._values.conversion import Conversion
from ..._values.views import DeviceArray, View
from ..base import no_values
from ..opaque import OpaqueAdapter, Widths, along
from . import versions
from .adapter import (
    BACKED_DEVICES,
    CPU,
    PLAIN_TYPES,
    TorchAdapter,
    is_traced,
    is_watched,
    plain_adapter,
    torch_dtype,
)
from .padding import OWN_MODES, conditions_of_own_pad


class OpaqueTorchAdapter(TorchAdapter, OpaqueAdapter):
    functions = torch

    def __init__(self, dtype: torch.dtype, device: torch.device, model: Any = None) -> None:
        """New tensors are of the kind of `model`: of its class, or in its batch."""
        super().__init__(dtype, device)
        self._model = model
        if self._name.startswith("float8"):  # which `where`, `cat` or padding lacked before
            versions.require((2, 7), f"{self._name} in a subclass, a transform or a graph")

    def variant(
        self, dtype: Any = None, device: Any = None, *, inferred: bool = False
    ) -> "OpaqueTorchAdapter":
        dtype = self.torch_dtype if dtype is None else torch_dtype(dtype)
        return OpaqueTorchAdapter(dtype, self._on(device), self._model)

    def view(self, tensor: Tensor) -> View:
        """Inside a transform, a tensor from outside it still has its memory."""
        is_plain = type(tensor) in PLAIN_TYPES and self.device_type in BACKED_DEVICES
        if is_traced() or not is_plain:
            raise self._unreachable(type(tensor))
        return super().view(tensor.resolve_conj().resolve_neg())

    def allocate(self, shape: Shape, zeroed: bool = False) -> tuple[Any, View]:
        if is_traced():  # which would record the new tensor, but not our writing
            raise self._unreachable(Tensor)
        tensor, _ = super().allocate(shape, zeroed)
        return tensor, self.view(tensor)

    def _unreachable(self, kind: type) -> TypeError:
        return TypeError(
            f"cannot reach the memory of this {kind.__name__} on {self.device}; "
            "pass a plain tensor on the CPU or CUDA, outside any tracer"
        )

    def check_readable(self, tensor: Tensor) -> None:
        if is_traced():  # even if it has values now, the graph would keep them for good
            raise no_values()
        try:
            has_tangent = self.has_tangent(tensor)
        except RuntimeError:
            raise no_values() from None
        if has_tangent:
            raise ValueError(
                "a tensor here has a forward-mode gradient, which the result would lose; "
                "detach it, or pass one tensor in place of a list, with a tensor for the result"
            )

    def has_tangent(self, tensor: Tensor) -> bool:
        return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]

    def strides(self, tensor: Tensor) -> Shape:
        return tensor.stride()

    def read_items(self, items: tuple[Any, ...]) -> None:
        return None

    def as_plain(self, items: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Some subclasses, as torchvision's, give plain tensors from the first step of a batch."""
        if type(items[0]) in PLAIN_TYPES or is_watched() or type(items[0][None]) is not Tensor:
            return None
        return tuple([item[None][0] for item in items])

    def to_numpy(self, tensor: Tensor) -> NDArray[Any]:
        self.check_readable(tensor)
        try:
            values = tensor.tolist()
        except RuntimeError:
            raise no_values() from None
        return np.array(values, self.values(np.empty(0, self.dtype)).dtype).reshape(tensor.shape)

    def convert(self, value: Any) -> NDArray[Any]:
        return _unwatched(super().convert, value)

    def values(self, stored: NDArray[Any]) -> NDArray[Any]:
        if self.element is self.dtype:
            return stored
        return _unwatched(plain_adapter(self.torch_dtype, CPU).values, stored)

    def array(self, values: Any) -> Tensor:
        home: dict[str, Any] = {"dtype": self.torch_dtype, "device": self.torch_device}
        if isinstance(values, (torch.SymInt, torch.SymFloat)):
            return torch.scalar_tensor(values, **home)  # type: ignore[arg-type]
        if isinstance(values, (np.ndarray, np.generic)):
            stored = np.array(values, self.dtype, order="C")
            values = torch.tensor(self.values(stored), device=self.torch_device)
        tensor: Tensor = values.owner if isinstance(values, DeviceArray) else values
        is_home = (tensor.dtype, tensor.device) == (self.torch_dtype, self.torch_device)
        return tensor if is_home else tensor.to(**home)

    def cast_array(self, x: Tensor, source: Adapter, name: str = "x") -> Tensor:
        if source.holds_same_elements(self):
            return x
        may_fail = Conversion(source, self).may_fail
        rounds_twice = self.rounds_twice(source)
        if _is_saving():  # a saved program must not need our operators
            if may_fail:
                problem = (
                    f"{name}: cannot store an element as {self.torch_dtype}; use a wider dtype"
                )
                x = _failing_on(_misfits(x, self.torch_dtype), x, problem)
            # On the host, PyTorch casts to the others.
            if rounds_twice and self.dtype.itemsize == 2:
                x = self.rounded_once(x, source)
        elif may_fail or rounds_twice:
            from .operators import cast

            exact: Tensor = cast(x.detach(), self.torch_dtype, name)
            if not (x.is_floating_point() and exact.is_floating_point() and x.itemsize > 1):
                return exact
            zero = (x.detach() - x).nan_to_num(0.0)  # which carries the gradient
            x = exact.to(x.dtype) - zero
        return x.to(self.torch_dtype)

    def detached(self, x: Tensor) -> Tensor:
        return x.detach()

    def within(self, x: Tensor, limits: dict[int, int]) -> Tensor:
        for axis, limit in limits.items() if _is_saving() else ():
            # The bound that a tracer puts on a symbol does not reach ONNX.
            if type(x.shape[axis]) is not int or type(limit) is not int:
                excess = self.variant(torch.int64).array(x.shape[axis] - limit)
                x = _failing_on(excess > 0, x, "an array is too long; pass truncate=True")
        return x

    def arange(self, size: int) -> Tensor:
        return torch.arange(size, device=self.torch_device)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Any:
        if self.dtype.kind != "u":
            return x.index_select(axis, indices)
        # For the dtypes that are stored so, index_select mostly lacks a kernel for vectors.
        if versions.INDEXES_EVERY_DTYPE or self.torch_dtype in (torch.uint8, torch.bfloat16):
            return along(x, axis, indices)
        if torch._C._functorch.is_batchedtensor(x):
            versions.require((2, 10), f"this call on {self._name}, under vmap,")
        return x.unsqueeze(-1).index_select(axis, indices).squeeze(-1)

    def concatenate(self, arrays: list[Tensor], axis: int = 0) -> Tensor:
        device = self.torch_device.type
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return torch.cat(arrays, axis)
        with torch.autocast(device, enabled=False):  # which refuses the other half-precision dtype
            return torch.cat(arrays, axis)

    def pad(self, x: Tensor, widths: Widths, number: float) -> Tensor:
        if not versions.PADS_EMPTY_AXES:
            shape = [length + sum(pair) for length, pair in zip(x.shape, widths, strict=True)]
            if any(self.surely(length == 0) for length in shape):
                return x.reshape(shape)
        return torch.constant_pad_nd(x, _flat(widths), number)

    def extended(self, x: Tensor, widths: Widths, kind: Map) -> Any:
        """Ours compiles to the quicker forward pass, and PyTorch's to the quicker backward one."""
        mode = OWN_MODES.get(kind.name.lower())
        is_compiled = versions.is_making_graph() and not versions.is_exporting()
        if mode and is_compiled and self.needs_gradient(x) and self.dtype.itemsize > 1:
            kept = itertools.takewhile(lambda pair: self.surely(sum(pair) == 0), widths)
            flat = _flat(widths[len(list(kept)) :])
            if flat and all(map(self.surely, conditions_of_own_pad(x, flat, mode))):
                return torch.nn.functional.pad(x, flat, mode)
        return OpaqueAdapter.extended(self, x, widths, kind)

    def gapless(self, x: Tensor, order: Shape | None, *, copy: bool) -> Tensor:
        if order:
            _, back = in_order(tuple(x.shape), order)
            return self.gapless(x.permute(order), None, copy=copy).permute(back)
        return x.clone(memory_format=torch.contiguous_format) if copy else x.contiguous()

    def surely(self, condition: Any) -> bool:
        if isinstance(condition, Tensor) or versions.may_be_misjudged(condition):
            return False
        return statically_known_true(condition)

    def larger(self, first: Any, second: Any) -> Any:
        if isinstance(first, Tensor) or isinstance(second, Tensor):  # as under torch.jit.trace
            return torch.maximum(torch.as_tensor(first), torch.as_tensor(second))
        return torch.sym_max(first, second)  # type: ignore[no-untyped-call]

    def record(self, job: Job, out: Target | None) -> Any:
        if not job.result.is_opaque:  # only `out` is
            return self.deliver(self.array(execute(job)), out)
        if self._model is not None and isinstance(job.source, np.ndarray):
            value = self.array(job.source)
            cell = self._model.new_empty(value.shape, dtype=value.dtype, device=value.device)
            job = replace(job, source=cell.copy_(value))
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return OpaqueAdapter.record(self, job, out)
        # The tracer warns of each check on a size, though none of them changes what is recorded.
        with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):  # type: ignore[attr-defined, call-overload]
            return OpaqueAdapter.record(self, job, out)

    def deliver(self, result: Tensor, out: Target | None) -> Any:
        if out is None:
            return result
        target, array = out
        if not isinstance(array, Tensor):
            if result.requires_grad or self.has_tangent(result):
                raise TypeError("a gradient cannot flow into a NumPy out; pass a tensor")
            return execute(copy_job(self.view(result), target), out)
        check_out_shape(tuple(array.shape), tuple(result.shape))
        if not array.is_contiguous():
            check_out_strides(Placeholder(tuple(array.shape), np.dtype(np.uint8), array.stride()))
        return array.copy_(result)


def _flat(widths: Widths) -> list[int]:
    return [width for pair in widths[::-1] for width in pair]


def _unwatched(step: Callable[[Any], NDArray[Any]], argument: Any) -> NDArray[Any]:
    """For host values that only PyTorch can cast. Its tracers and transforms watch one thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(step, argument).result()


def _is_saving() -> bool:
    return versions.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]


def _misfits(x: Tensor, dtype: torch.dtype) -> Tensor:
    wide = x.detach().double()
    if dtype.is_floating_point:
        return wide.abs() > torch.finfo(dtype).max
    lowest, highest = float(torch.iinfo(dtype).min), float(torch.iinfo(dtype).max)
    # A fraction is dropped. Beyond 2**53, a float is too coarse for the 1 to count.
    return ~(((wide > lowest - 1) | (wide == lowest)) & (wide < highest + 1))


def _failing_on(is_wrong: Tensor, x: Tensor, problem: str) -> Tensor:
    """`x`, in a graph that fails if any of `is_wrong` is true. ONNX and torch.jit.trace drop an
    assertion, so `x` also passes through an index that is then out of range."""
    count = is_wrong.long().sum()
    torch._assert_async(count == 0, problem)
    return x[None][count.reshape(1)].squeeze(0)
