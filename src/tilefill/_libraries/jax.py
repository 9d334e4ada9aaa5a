from typing import Any, NoReturn

import jax
import numpy as np
from numpy.typing import NDArray

from .._run.adapter import Adapter
from .base import numpy_dtype, require_plain_bytes


class JaxAdapter(Adapter):
    library = "JAX"
    has_strides = False

    def __init__(self, dtype: np.dtype[Any], device: Any) -> None:
        """With no device, results are uncommitted, as their inputs were."""
        platform = getattr(device or jax.devices()[0], "platform", device)
        if platform != "cpu":
            advice = "use jax.numpy's own function under jax.jit"
            raise ValueError(f"JAX arrays on {platform!r} are not supported; {advice}")
        self.dtype, self._jax_device = dtype, device

    def variant(self, dtype: Any = None, device: Any = None, *, inferred: bool = False) -> Adapter:
        wanted = self.dtype if dtype is None else numpy_dtype(dtype)
        require_plain_bytes(wanted, self.library)
        allowed = jax.dtypes.canonicalize_dtype(wanted)
        if allowed != wanted and not inferred:
            raise TypeError(
                f"JAX would narrow {wanted} to {allowed}; ask for that, or set jax_enable_x64"
            )
        device = jax.devices("cpu")[0] if device == "cpu" else device
        return JaxAdapter(allowed, device or self._jax_device)

    def check_writable(self, array: Any) -> NoReturn:
        raise TypeError(
            "JAX arrays are immutable; leave out= away, or use full_like in place of fill"
        )

    def finish(self, handle: NDArray[Any]) -> Any:
        # JAX shares a buffer that is aligned to 64 bytes, as ours are.
        return jax.device_put(handle, self._jax_device, may_alias=True)


def adapt(array: Any) -> tuple[Adapter, Any]:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            "got a JAX tracer, which has no memory yet; "
            "under jit, grad or vmap use jax.numpy's full, tile, repeat, broadcast_to or pad"
        )
    if not isinstance(array.dtype, np.dtype):
        raise TypeError(
            f"JAX arrays of {array.dtype} are not supported; pass jax.random.key_data(x)"
        )
    if array.is_deleted():
        raise ValueError("the JAX array was deleted or donated; pass a live one")
    device, *others = array.devices()
    if others:
        raise ValueError(
            "the JAX array is spread over several devices; use jax.numpy's own function"
        )
    is_placed = array.committed or device != jax.devices()[0]
    return JaxAdapter(array.dtype, device if is_placed else None), array
