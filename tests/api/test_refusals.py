"""Each bad call gets the same error, with nothing written, by whichever path it would run."""

import dask.array as da
import numpy as np
import pytest
import torch

import tilefill
from tilefill import kernels

pytestmark = pytest.mark.filterwarnings("ignore:Dynamo")

X = np.array([[1.0, 300.0], [np.nan, 4.0]], np.float32)
BYTES = np.ones((2, 2), np.uint8)
MASKED = np.ma.masked_equal([1, 2], 2)
ENDLESS = []
ENDLESS.append(ENDLESS)


def compiled(call):
    torch.compiler.reset()
    return torch.compile(call, backend="aot_eager")


def with_gradient(x):
    return torch.tensor(x, requires_grad=x.dtype.kind == "f")


def as_it_is(call):
    return call


# How to make the input, and how to run the call. Compiling takes half a second each time.
DIRECT_PATHS = {
    "numpy": (np.array, as_it_is),
    "tensor": (torch.tensor, as_it_is),
    "gradient": (with_gradient, as_it_is),
}
PATHS = DIRECT_PATHS | {
    "compiled": pytest.param(torch.tensor, compiled, marks=pytest.mark.costly),
    "dask": (da.from_array, as_it_is),
}


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table)


def pad_kernel(x, value):
    return kernels.run("Pad", {"input": x, "paddings": [[1, 1]] * 2, "constant_value": value})


BAD_SHAPES = {
    "negative repetitions": (
        lambda x: tilefill.tile(x, (1, -1)),
        ("Tile", {"multiples": [1, -1]}),
        ValueError,
        "negative",
    ),
    "a result past 64 bits": (
        lambda x: tilefill.tile(x, (2**40, 2**40)),
        ("Tile", {"multiples": [2**40, 2**40]}),
        OverflowError,
        "64 bits",
    ),
    "too many axes": (
        lambda x: tilefill.expand(x, (1,) * 63 + (2, 2)),
        ("BroadcastTo", {"shape": [1] * 63 + [2, 2]}),
        ValueError,
        "65 axes",
    ),
    "no broadcast": (
        lambda x: tilefill.expand(x, (2, 3)),
        ("BroadcastTo", {"shape": [2, 3]}),
        ValueError,
        "cannot broadcast",
    ),
    "a negative count": (
        lambda x: tilefill.repeat(x, [3, -1], 0),
        ("Repeat", {"repeats": [3, -1]}, {"axis": 0}),
        ValueError,
        "negative",
    ),
    "too many counts": (
        lambda x: tilefill.repeat(x, [1, 2, 3], 0),
        ("Repeat", {"repeats": [1, 2, 3]}, {"axis": 0}),
        ValueError,
        "3 counts",
    ),
    "masked counts": (
        lambda x: tilefill.repeat(x, MASKED, 0),
        ("Repeat", {"repeats": MASKED}, {"axis": 0}),
        TypeError,
        "MaskedArray",
    ),
    "no such axis": (
        lambda x: tilefill.repeat(x, 2, 2),
        ("Repeat", {"repeats": 2}, {"axis": 2}),
        np.exceptions.AxisError,
        "out of range",
    ),
    "a negative width": (
        lambda x: tilefill.pad(x, (1, -99)),
        ("Pad", {"paddings": [[1, -1]] * 2}),
        ValueError,
        "negative",
    ),
}


@cases(("put", "run"), PATHS)
@cases(("call", "kernel", "error", "message"), BAD_SHAPES)
def test_bad_shapes(put, run, call, kernel, error, message):
    with pytest.raises(error, match=message):
        run(call)(put(X))


@cases(("call", "kernel", "error", "message"), BAD_SHAPES)
def test_bad_shapes_in_kernels(call, kernel, error, message):
    name, inputs, *attrs = kernel
    with pytest.raises(error, match=message):
        kernels.run(name, {"input": X, **inputs}, *attrs)


BAD_VALUES = {
    "too large": (BYTES, 300, OverflowError, "cannot store"),
    "too large a float": (BYTES, 300.0, OverflowError, "cannot store"),
    "past 64 bits": (BYTES, 2**70, OverflowError, "cannot store"),
    "a negative NumPy integer": (BYTES, np.int64(-1), OverflowError, "cannot store"),
    "part of a colour": (BYTES, (1, 300), OverflowError, "cannot store"),
    "past any float": (X, 10**400, OverflowError, "cannot store"),
    "ragged": (X, [[1, 2], [3]], ValueError, "shape"),
    "NaN": (BYTES, float("nan"), ValueError, "cannot store"),
    "complex": (X, 1j, TypeError, "cannot store"),
    "NumPy's complex": (X, np.complex64(1j), TypeError, "cannot store"),
    "text": (X, "none", ValueError, "could not convert"),
    "masked": (X, MASKED, TypeError, "MaskedArray"),
    "masked within a list": (X, [1, np.ma.masked], TypeError, "MaskedConstant"),
    "endless": (X, ENDLESS, ValueError, "contains itself"),
    "a gradient": (X, torch.ones((), requires_grad=True), ValueError, "gradient"),
    "the wrong length": (X, (1, 2, 3), ValueError, "broadcast|pair"),
}


@cases(("put", "run"), PATHS)
@cases(("x", "value", "error", "message"), BAD_VALUES)
def test_bad_pad_values(put, run, x, value, error, message):
    for options in ({"value": value}, {"constant_values": value}):
        with pytest.raises(error, match=message):
            run(lambda x, options=options: tilefill.pad(x, ((1, 1), (0, 0)), **options))(put(x))


FILLS = [
    lambda x, value: tilefill.full_like(x, value),
    lambda x, value: tilefill.full((2, 2), value, x.dtype),
    lambda x, value: tilefill.pad_batch([x], value),
    lambda x, value: tilefill.fill(x, value),
]


@cases(("put", "run"), DIRECT_PATHS)
@cases(("x", "value", "error", "message"), BAD_VALUES)
def test_bad_fill_values(put, run, x, value, error, message):
    for call in FILLS:
        with pytest.raises(error, match=message):
            call(put(x), value)


@cases(("x", "value", "error", "message"), BAD_VALUES)
def test_bad_fill_values_with_dask(x, value, error, message):
    with pytest.raises(error, match=message):
        tilefill.full_like(da.from_array(x), value)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tilefill.full(2, 300.0, "u1"),
        lambda: tilefill.full(2, [300, 1], torch.uint8),
        lambda: tilefill.full_like(BYTES, 300.0),
        lambda: tilefill.fill(BYTES.copy(), [300.0]),
        lambda: tilefill.pad(BYTES, 1, value=[300.0]),
        lambda: tilefill.pad_batch([[1], [2, 300]], dtype="u1"),
        lambda: pad_kernel(BYTES, 300.0),
    ],
)
@pytest.mark.costly
def test_calls_with_no_tensor_keep_their_checks_inside_compiled_code(call):
    with pytest.raises(OverflowError, match="cannot store"):
        compiled(lambda x: (x + 1, call()))(torch.ones(1))


@cases(("x", "value", "error", "message"), BAD_VALUES)
def test_bad_values_in_kernels(x, value, error, message):
    """Their own, stricter rules come first for a value that is a tensor."""
    if type(value) not in (int, float, complex, str):
        error, message = (error, TypeError, ValueError), f"{message}|scalar|same dtype"
    with pytest.raises(error, match=message):
        pad_kernel(x, value)


BAD_CASTS = {
    "too large": (0, torch.uint8, OverflowError),
    "too large for float8": (0, torch.float8_e4m3fnuz, OverflowError),
    "NaN": (1, torch.int32, ValueError),
}


@cases(("put", "run"), DIRECT_PATHS | {"compiled": (with_gradient, compiled)})
@cases(("row", "dtype", "error"), BAD_CASTS)
def test_items_that_do_not_fit(put, run, row, dtype, error):
    with pytest.raises(error, match="item 0: cannot store"):
        run(lambda x: tilefill.pad_batch([x[row]], dtype=dtype))(put(X))


def _frozen(memory):
    with torch.inference_mode():
        return memory[:4].reshape(2, 2).clone()


BAD_OUTS = {
    "another shape": (lambda m: m[:4], ValueError, "shape"),
    "another dtype": (lambda m: m[:4].reshape(2, 2).view(torch.int32), TypeError, "holds"),
    "expanded": (lambda m: m[:2].expand(2, 2), ValueError, "overlaps itself"),
    "rows that overlap": (lambda m: m.as_strided((2, 2), (1, 1)), ValueError, "overlaps itself"),
    "an inference tensor": (_frozen, ValueError, "inference"),
    "a list": (lambda m: [[7.0] * 2] * 2, TypeError, "cannot write into a list"),
}


def check_out_is_refused(call, x, make_out, error, message):
    out = make_out(torch.full((8,), 7.0))
    before = repr(out)
    with pytest.raises(error, match=message):
        call(x, out)
    assert repr(out) == before


def tile_into(x, out):
    return tilefill.tile(x, 1, out=out)


def tile_by_kernel(x, out):
    with torch.no_grad():
        return kernels.configure("Tile", {"input": x, "multiples": [1, 1]}).run(out)


@cases(("put", "run"), DIRECT_PATHS)
@cases(("make_out", "error", "message"), BAD_OUTS)
def test_a_bad_out_is_left_alone(put, run, make_out, error, message):
    for call in (
        tile_into,
        tile_by_kernel,
        lambda x, out: tilefill.pad(x[:1], ((1, 0), (0, 0)), out=out),
        lambda x, out: tilefill.repeat(x, [2, 0], 0, out=out),
        lambda x, out: tilefill.pad_batch(x, out=out),
    ):
        check_out_is_refused(call, put(X), make_out, error, message)


@pytest.mark.parametrize("put", [torch.tensor, with_gradient])
@cases(("make_out", "error", "message"), BAD_OUTS)
@pytest.mark.costly
def test_a_bad_out_is_left_alone_by_compiled_code(put, make_out, error, message):
    if make_out is _frozen:
        # The compiler hides this from us, and PyTorch refuses it when the graph runs.
        with pytest.raises(RuntimeError, match="inference tensor"):
            compiled(tile_into)(put(X), make_out(torch.ones(4)))
    else:
        check_out_is_refused(compiled(tile_into), put(X), make_out, error, message)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_colour_may_not_fill_a_tensor_that_overlaps_itself(requires_grad):
    memory = torch.ones(3, requires_grad=requires_grad) * 7
    for out in (memory[:2].expand(2, 2), memory.as_strided((2, 2), (1, 1))):
        with pytest.raises(ValueError, match="overlaps itself"):
            tilefill.fill(out, (1, 2))
    assert memory.tolist() == [7, 7, 7]
