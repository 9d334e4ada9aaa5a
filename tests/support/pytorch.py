"""For tests that depend on PyTorch's version. tests/check-pytorch runs them with any."""

import pytest
import torch

VERSION = tuple(int(part) for part in torch.__version__.split(".")[:2])


def skip_before(version, reason):
    if version > VERSION:
        pytest.skip(f"needs PyTorch {version[0]}.{version[1]}: {reason}")


def jit_trace(*arguments, **options):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch no longer has torch.jit.trace")
    return torch.jit.trace(*arguments, **options)


def from_version(version, step):
    """What `step` gives, or None after it has named the `version` that it needs."""
    if version <= VERSION:
        return step()
    with pytest.raises(Exception, match=rf"needs PyTorch {version[0]}\.{version[1]} or later"):
        step()
    return None
