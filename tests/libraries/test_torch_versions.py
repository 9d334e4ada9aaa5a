"""With any version of PyTorch, a call works, or names the version that it needs."""

import numpy as np
import pytest
import torch
from support.processes import run_python
from support.pytorch import VERSION, from_version, skip_before

import tilefill
from tilefill._libraries.torch import versions


class Image(torch.Tensor):
    pass


def test_only_numpy_calls_work_beside_a_pytorch_that_is_too_old():
    code = """
        import torch, torch._dynamo, tilefill
        torch.__version__ = "2.3.1+cu121"
        print(tilefill.full(torch.Size([2]), 1), tilefill.pad_batch([[1]]))
        del torch.compiler.is_dynamo_compiling  # as in 2.2
        print(tilefill.kernels.run("Fill", {}, {"shape": [1], "value": 1}))
        for call in (lambda: tilefill.tile(torch.ones(1), 2), lambda: __import__("tilefill.torch")):
            try:
                call()
            except (TypeError, ImportError) as error:
                print(type(error).__name__, "2.4 or later, and this is 2.3.1" in str(error))
    """
    expected = ["[1 1] [[1]]", "[1.]", "TypeError True", "ImportError True"]
    assert run_python(code).splitlines() == expected


def test_many_calls_once_the_compiler_is_imported():
    """Each asks whether it is being compiled, and must not lose a reference to None by that."""
    code = """
        import sys, torch._dynamo, tilefill
        for _ in range(min(sys.getrefcount(None), 10**6) + 1000):
            tilefill.zeros(1)
    """
    run_python(code)


def test_the_dlpack_table_is_used_where_there_is_one():
    assert (versions.DLPACK_TABLE is not None) == (VERSION >= (2, 10))


@pytest.mark.parametrize("has_earlier", [True, False])
def test_a_dlpack_table_of_a_version_that_we_do_not_know(has_earlier):
    if has_earlier:
        skip_before((2, 10), "it added the table")
    code = f"""
        import ctypes, torch, tilefill
        name, python = b"dlpack_exchange_api", ctypes.pythonapi
        python.PyCapsule_GetPointer.restype = ctypes.c_void_p
        python.PyCapsule_New.restype = ctypes.py_object
        table = (ctypes.c_uint64 * 8)(2, 0, *[1] * 6)  # of version 2.0
        if {has_earlier}:
            capsule = ctypes.py_object(torch.Tensor.__dlpack_c_exchange_api__)
            table[1] = python.PyCapsule_GetPointer(capsule, name)
            torch.Tensor.data_ptr = None  # so that only the table can say where a tensor lies
        torch.Tensor.__dlpack_c_exchange_api__ = python.PyCapsule_New(table, name, None)
        print(tilefill.tile(torch.arange(4)[1::2], 2).tolist())
    """
    assert run_python(code) == "[1, 3, 1, 3]"


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap"])
def test_a_dynamic_length_is_padded_to_a_multiple(mode):
    """Some versions take the remainder of a negative symbol to be negative."""

    def ours(x):
        return tilefill.pad_to(x, multiple_of=4, mode=mode)

    def by_hand(x):
        return tilefill.pad(x, (0, -len(x) % 4), mode)

    def check(call, **options):
        torch.compiler.reset()
        compiled = torch.compile(call, backend="aot_eager", dynamic=True, **options)
        for length in range(5, 10):
            x = torch.arange(float(length), requires_grad=True)
            both = compiled(x), call(x)
            assert torch.equal(*both)
            assert torch.equal(*[torch.autograd.grad(y.sum(), x)[0] for y in both])

    check(ours, fullgraph=True)
    check(by_hand)
    from_version((2, 10), lambda: check(by_hand, fullgraph=True))


def test_a_compiled_call_sees_each_new_numpy_value():
    torch.compiler.reset()
    pad = torch.compile(lambda x, value: tilefill.pad(x, 1, value=value), backend="aot_eager")
    assert [pad(torch.ones(1), np.array(value))[0] for value in (5.0, 6.0)] == [5, 6]


@pytest.mark.parametrize(
    ("dtype", "version"), [(torch.uint16, (2, 4)), (torch.float8_e5m2, (2, 7))]
)
def test_rare_dtypes_in_a_subclass(dtype, version):
    def call(x):
        padded = tilefill.pad(tilefill.pad(x, 1, "reflect"), 1, value=3)
        return tilefill.repeat(padded[1], [2, 1, 0, 1, 1, 3]).tolist()

    x = torch.tensor([[1, 2], [5, 6]]).to(dtype)
    assert from_version(version, lambda: call(x.as_subclass(Image))) in (None, call(x))


def test_padding_an_empty_subclass():
    x = torch.ones(2, 0).as_subclass(Image).requires_grad_()
    padded = tilefill.pad(x, {0: 1}, value=3)
    assert (type(padded), padded.shape, padded.requires_grad) == (Image, (4, 0), True)


def test_new_tensors_follow_the_default_device():
    with torch.device("meta"):
        assert tilefill.ones(2, torch.float32).is_meta
    assert tilefill.ones(2, torch.float32).is_cpu
