"""Host tensors that say that they are on a GPU, for the mock driver."""

import contextlib
import types

import pytest
import torch

from tilefill._libraries.torch import entry

stream = types.SimpleNamespace(ptr=0, is_capturing=lambda: False)
_move = torch.Tensor.to


class OnGpu(torch.Tensor):
    """What an operation makes of one is one too."""

    device, is_cpu, is_cuda = torch.device("cuda", 0), False, True

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def numpy(self):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")


def _is_gpu(device):
    return isinstance(device, (str, torch.device)) and torch.device(device).type == "cuda"


def _to(tensor, where, **options):
    if _is_gpu(where):
        return tensor if type(tensor) is OnGpu else tensor.clone().as_subclass(OnGpu)
    return _move(tensor, where, **options)


def _making(new):
    def make(*arguments, device=None, pin_memory=False, **options):
        if _is_gpu(device):
            return new(*arguments, **options).as_subclass(OnGpu).detach()
        return new(*arguments, device=device, **options)

    return make


@contextlib.contextmanager
def installed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entry, "PLAIN_TYPES", (*entry.PLAIN_TYPES, OnGpu))
        patch.setattr(torch.Tensor, "to", _to)
        for name in ("empty", "zeros", "arange"):
            patch.setattr(torch, name, _making(getattr(torch, name)))
        patch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: stream.ptr, raising=False)
        patch.setattr(torch.cuda, "device", contextlib.nullcontext)
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: stream.is_capturing())
        yield
