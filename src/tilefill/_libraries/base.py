"""Checks that several libraries' adapters share."""

import reprlib
from typing import Any

import numpy as np


def require_host(device: Any, library: str) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(
            f"{library} results cannot be put on device {device!r}; "
            "pass like= an array on that device, or a dtype of its library"
        )


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        is_class = type(dtype) is type(np.dtype)
        return np.dtype(_of_class(dtype) if is_class else dtype)  # type: ignore[no-any-return]
    except TypeError:
        problem = f"{reprlib.repr(dtype)} is not a dtype of this array's library"
        raise TypeError(f"{problem}; pass one such as np.float32") from None


def _of_class(kind: Any) -> Any:
    """For a class such as np.dtypes.Float32DType, which np.dtype takes to mean objects."""
    if kind.type is None:
        raise TypeError("it is abstract")
    # The classes of text and times cannot be called without a size, but their scalar type will do.
    return kind.type if type(np.dtype(kind.type)) is kind else kind()


def no_values() -> TypeError:
    return TypeError(
        "this needs an array's values, which a traced array does not have, as the result's shape "
        "cannot depend on data; pass Python numbers, or make the call outside the traced code"
    )


def refuse_capture(is_capturing: bool) -> None:
    if is_capturing:
        problem = "this call makes a table, which a CUDA graph cannot replay"
        raise ValueError(f"{problem}; make it outside the capture")


def require_plain_bytes(dtype: np.dtype[Any], library: str) -> None:
    if dtype.hasobject or dtype.kind in "SUmM" or dtype.type is np.void or not dtype.isnative:
        raise TypeError(f"{library} arrays cannot hold {dtype}; use a NumPy array")
