import operator
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from .._errors import named
from .._run.adapter import Adapter
from .._run.calls import VALUE_KERNELS
from .._run.job import Job, Target
from .._values.casting import cast
from .._values.conversion import Conversion
from .base import no_values, numpy_dtype, require_plain_bytes
from .opaque import OpaqueAdapter, Widths


class JaxAdapter(Adapter):
    library = "JAX"
    has_strides = False

    def __init__(self, dtype: np.dtype[Any], device: Any) -> None:
        """With no device, results are uncommitted, as their inputs were."""
        self.dtype, self._jax_device = dtype, device

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        dtype, device = self._resolved(dtype, device, inferred)
        return (JaxAdapter if _is_cpu(device) else OpaqueJaxAdapter)(dtype, device)

    def _resolved(self, dtype: Any, device: Any, inferred: bool) -> tuple[np.dtype[Any], Any]:
        wanted = self.dtype if dtype is None else numpy_dtype(dtype)
        require_plain_bytes(wanted, self.library)
        allowed = jax.dtypes.canonicalize_dtype(wanted)
        if allowed != wanted and not inferred:
            raise TypeError(
                f"JAX would narrow {wanted} to {allowed}; ask for that, or set jax_enable_x64"
            )
        device = jax.local_devices(backend=device)[0] if isinstance(device, str) else device
        return allowed, device or self._jax_device

    def check_writable(self, array: Any) -> NoReturn:
        raise TypeError(
            "JAX arrays are immutable; leave out= away, or use full_like in place of fill"
        )

    def finish(self, handle: NDArray[Any]) -> Any:
        # JAX shares a buffer that is aligned to 64 bytes, as ours are.
        return jax.device_put(handle, self._jax_device, may_alias=True)

    def brought(self, array: Any) -> Any:
        return array if self._jax_device is None else jax.device_put(array, self._jax_device)


def _multiply(x: Any, factor: Any) -> Any:
    """Multiplies exactly. The `where` changes no value, but keeps XLA from fusing two steps."""
    product = x * factor
    return jnp.where(jnp.isnan(product), product + product, product)


def _divide(x: Any, factor: Any) -> Any:
    """Divides exactly. XLA would use the reciprocal of a divisor that does not depend on x."""
    return x / jnp.where(jnp.isnan(x), x, factor)


class OpaqueJaxAdapter(JaxAdapter, OpaqueAdapter):
    """Tracers, and arrays on an accelerator or on several devices."""

    functions = jnp
    steps = _multiply, operator.sub, _divide

    def __init__(
        self, dtype: np.dtype[Any], device: Any, model: Any = None, weak: Any = None
    ) -> None:
        """A filled array of the shape of `model` is sharded as that is. `weak` is a weakly typed
        array or number of this dtype, if results are to be so too."""
        super().__init__(dtype, device)
        self.is_traced = isinstance(model, jax.core.Tracer)
        self._model, self._weak = model, weak

    def variant(
        self, dtype: Any = None, device: Any = None, *, inferred: bool = False
    ) -> "OpaqueJaxAdapter":
        weak = self._weak if dtype is None else None
        resolved = self._resolved(dtype, device, inferred)
        return OpaqueJaxAdapter(*resolved, self._model, weak)

    def inferred_from(self, value: Any) -> Adapter:
        is_weak = type(value) in (int, float, complex) or getattr(value, "weak_type", False)
        weak = value if is_weak else None
        return OpaqueJaxAdapter(self.dtype, self._jax_device, self._model, weak)

    def view(self, array: Any) -> NoReturn:
        raise TypeError(
            "cannot reach the memory of this JAX array; pass a concrete one on one CPU device"
        )

    def to_numpy(self, array: Any) -> NDArray[Any]:
        if self.is_traced:
            raise no_values()
        return np.asarray(array)

    def array(self, values: Any) -> Any:
        return jnp.asarray(values, self.dtype)

    def cast_array(self, x: Any, source: Adapter, name: str = "x") -> Any:
        if not source.holds_same_elements(self) and Conversion(source, self).may_fail:
            zero = x.dtype.type(0)
            extremes = jnp.stack([jnp.min(x, initial=zero), jnp.max(x, initial=zero)])

            def check(values: Any) -> None:
                named(name, cast, np.asarray(values), self.dtype)

            if isinstance(extremes, jax.core.Tracer):
                jax.debug.callback(check, extremes)
            else:
                check(extremes)
        return self.array(self.rounded_once(x, source) if self.rounds_twice(source) else x)

    def detached(self, x: Any) -> Any:
        return jax.lax.stop_gradient(x)

    def record(self, job: Job, out: Target | None) -> Any:
        model, plan = self._model, job.plan
        is_like_model = model is not None and self._jax_device is None and plan.shape == model.shape
        if plan.kernel not in VALUE_KERNELS or not is_like_model:
            return OpaqueAdapter.record(self, job, out)
        # A choice between equals stretches the value over each shard where that lies.
        value = self.deliver(self.array(job.source).reshape(plan.source_shape), out)
        return jnp.where(jnp.full_like(model, True, bool), value, value)

    def arange(self, size: int) -> Any:
        return jnp.arange(size)

    def take(self, x: Any, indices: Any, axis: int) -> Any:
        return jnp.take(x, indices, axis, mode="clip")

    def pad(self, x: Any, widths: Widths, number: float) -> Any:
        return jax.lax.pad(x, self.array(number), [(*pair, 0) for pair in widths])

    def surely(self, condition: Any) -> bool:
        return condition is True

    def larger(self, first: int, second: int) -> Any:
        return jax.core.max_dim(first, second)

    def deliver(self, result: Any, out: Target | None) -> Any:
        if out is not None:
            raise TypeError("out= cannot take this JAX result; leave it away")
        result = self.array(result)
        if self._weak is not None:  # an update keeps the type of what it updates
            result = jnp.full_like(self._weak, 0, shape=result.shape).at[...].set(result)
        return self.brought(result)


def _is_cpu(device: Any) -> bool:
    return getattr(device or jax.local_devices()[0], "platform", None) == "cpu"


def symbol_type(value: Any) -> type | None:
    return int if jax.export.is_symbolic_dim(value) else None


def adapt(array: Any) -> tuple[Adapter, Any]:
    if not isinstance(array.dtype, np.dtype):
        raise TypeError(
            f"JAX arrays of {array.dtype} are not supported; pass jax.random.key_data(x)"
        )
    weak = array if array.weak_type else None
    if isinstance(array, jax.core.Tracer):
        return OpaqueJaxAdapter(array.dtype, None, array, weak), array
    if array.is_deleted():
        raise ValueError("the JAX array was deleted or donated; pass a live one")
    device, *others = array.devices()
    is_placed = not others and (array.committed or device != jax.local_devices()[0])
    if others or not _is_cpu(device):
        return OpaqueJaxAdapter(array.dtype, device if is_placed else None, array, weak), array
    return JaxAdapter(array.dtype, device if is_placed else None), array
