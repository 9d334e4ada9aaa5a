"""A stand-in for CuPy, whose arrays lie on the host, for the mock driver."""

import contextlib
import sys
import types

import numpy as np
import pytest

from tilefill._libraries import lookup


class Device(contextlib.AbstractContextManager):
    current = 0

    def __init__(self, index):
        self.id = index

    def __enter__(self):
        self.previous, Device.current = Device.current, self.id

    def __exit__(self, *error):
        Device.current = self.previous


def _method(name, computes=False):
    def call(self, *arguments):
        assert not computes or self.device.id == Device.current, "CuPy needs the device current"
        given = [each.host if isinstance(each, ndarray) else each for each in arguments]
        return ndarray(np.asarray(getattr(self.host, name)(*given)), self.device)

    return call


class ndarray:
    def __init__(self, host, device=None):
        self.host, self.device = host, device or Device(Device.current)
        self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)

    __getitem__, transpose, reshape = map(_method, ("__getitem__", "transpose", "reshape"))
    swapaxes = _method("swapaxes")
    __or__, astype, cumsum, min, max = (
        _method(name, True) for name in ("__or__", "astype", "cumsum", "min", "max")
    )

    def __int__(self):
        return int(self.host)

    def get(self):
        assert self.device.id == Device.current, "CuPy needs the device current"
        return self.host.copy()


def asarray(host, order="C"):
    return ndarray(np.array(host, order=order))


stream = types.SimpleNamespace(ptr=0, is_capturing=lambda: False)


@contextlib.contextmanager
def installed(is_hip=False):
    runtime = types.SimpleNamespace(is_hip=is_hip)
    cuda = types.SimpleNamespace(
        Device=Device, get_current_stream=lambda _: stream, runtime=runtime
    )
    cupy = types.SimpleNamespace(
        ndarray=ndarray,
        asarray=asarray,
        empty=lambda shape, dtype=float: ndarray(np.empty(shape, dtype)),
        cuda=cuda,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.delitem(sys.modules, "tilefill._libraries.cupy", raising=False)
        lookup.load.cache_clear()
        try:
            yield
        finally:
            lookup.by_type.pop(ndarray, None)
            sys.modules.pop("tilefill._libraries.cupy", None)
            lookup.load.cache_clear()
