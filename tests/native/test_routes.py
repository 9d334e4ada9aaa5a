"""The native route skips the job and the adapters, but gives what the general route gives."""

import functools
import importlib.util
import math
import warnings

import numpy as np
import pytest
from hypothesis import note
from hypothesis import strategies as st
from support.arrays import assert_same
from support.calls import MODES
from support.properties import for_all, one_in

import tilefill
from tilefill import _tilefill_native as native
from tilefill import kernels
from tilefill._run import job

X = np.arange(6, dtype=np.int32).reshape(2, 3)

# Each gives an int32 result of shape (4, 3).
WRITES = {
    "tile": lambda x, out: tilefill.tile(x, (2, 1), out=out),
    "expand": lambda x, out: tilefill.expand(x[1], (4, 3), out=out),
    "repeat": lambda x, out: tilefill.repeat(x, 2, 0, out=out),
    "repeat by counts": lambda x, out: tilefill.repeat(x, [1, 3], 0, out=out),
    "pad": lambda x, out: tilefill.pad(x, ((1, 1), (0, 0)), value=9, out=out),
    "pad from edges": lambda x, out: tilefill.pad(x, ((2, 0), (0, 0)), "wrap", out=out),
    "kernel": lambda x, out: tile_kernel().run(out, input=x),
}
CALLS = {
    **{name: lambda write=write: write(X, None) for name, write in WRITES.items()},
    **{f"{name}, out": lambda write=write: write(X, empty()) for name, write in WRITES.items()},
    "full": lambda: tilefill.full((2, 3), 7, np.int8),
    "zeros": lambda: tilefill.zeros(5),
    "fill": lambda: tilefill.fill(empty(), 7),
    "normalise": lambda: tilefill.copy(X.T, mean=[[1], [2], [3]], std=2),
    "pad_to": lambda: tilefill.pad_to(X, (1, 6), side="center", truncate=True, dtype="i8"),
    "a batch of lists": lambda: tilefill.pad_batch([[1, 2], [3]], dtype="i2", side="left"),
    "a batch of rows": lambda: tilefill.pad_batch(tilefill.Ragged(X, [0, 0, 2]), multiple_of=4),
    "a mask": lambda: tilefill.pad_batch([X, X[:, 1:]], axis=1, return_mask=True)[1],
    "pack": lambda: tilefill.pack([X, X[1:]], dtype="f2").values,
    "pack into out": lambda: tilefill.pack([X, X], std=2, out=np.empty((4, 3), "f4")).values,
    "pack two axes": lambda: tilefill.pack([X, X[1:, 1:]], axis=(1, 0)).values,
    "a batch in a mode": lambda: tilefill.pad_batch([X, X[1:]], mode="edge", like=X),
    "unpad": lambda: tilefill.unpad(X, X % 2).values,
    "Collate": lambda: tilefill.Collate({"a": 0}, mask="m")([{"a": [1]}, {"a": [2, 3]}])["m"],
    "kernels.run": lambda: kernels.run("onnx.Pad", {"data": X, "pads": [1, 0, 0, -1]}),
    "bind": lambda: tile_kernel().bind(empty())(),
}


def tile_kernel():
    return kernels.configure("Tile", {"input": X, "multiples": [2, 1]})


def empty():
    return np.full((4, 3), -1, np.int32)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_usual_calls_make_no_job(call, monkeypatch):
    with tilefill.use_backend("numpy"):
        expected = call()
    monkeypatch.delattr(job.Job, "__init__")
    assert_same(call(), expected)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_bad_out_with_a_cached_layout_is_refused(write):
    write(X, empty())
    read_only = empty()
    read_only.flags.writeable = False
    for out, error in [
        (read_only, ValueError),
        (empty().view(np.uint32), TypeError),
        (empty().view(">i4"), TypeError),
        (np.ma.array(empty()), TypeError),
    ]:
        with pytest.raises(error):
            write(X, out)
        assert out.tobytes() == empty().tobytes()


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_an_out_with_a_cached_layout_may_overlap_the_input(write):
    expected, out = write(X, empty()), empty()
    out[1:3] = X
    assert_same(write(out[1:3], out), expected)


def test_counts_inside_out_are_read_before_it_is_written():
    x, out = np.array([7, 8]), np.array([3, 1, 0, 0])
    tilefill.repeat(x, np.array([3, 1]), out=np.empty_like(out))
    assert tilefill.repeat(x, out[:2], out=out).tolist() == [7, 7, 7, 8]


def test_dtypes_of_one_size_share_a_plan_but_not_their_results():
    for dtype in ["<i8", ">i8", "M8[s]", "M8[ns]", "f8", "S8", "O", "i4,i4", "O,"]:
        x = np.arange(3).astype(dtype)
        assert_same(tilefill.tile(x, 2), np.tile(x, 2))


def one_of(*values):
    return st.sampled_from(values)


def mostly(usual, odd):
    return one_in(6).flatmap(lambda is_odd: odd if is_odd else usual)


LIBRARIES = [
    "numpy",
    pytest.param(
        "torch",
        marks=pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
    ),
]
SMALL = one_of(0, 1, 1, 2, 2, 3, 3)
NUMBERS = mostly(SMALL, one_of(-1, -2, True, np.int32(2), np.uint8(3), 2.0, 2**63, None))
ROWS = st.lists(NUMBERS, max_size=3)
SIZES = NUMBERS | ROWS | ROWS.map(tuple)
WIDTHS = SIZES | st.lists(st.tuples(NUMBERS, NUMBERS) | ROWS, max_size=3)
AXES = mostly(one_of(None, 0, 1, -1, (0, 1), (1, 0), [-1]), SIZES)
USUAL_DTYPES = one_of("?", "i1", "u1", "i4", "f2", np.float32, np.dtype("c8"), int, float)
DTYPES = mostly(USUAL_DTYPES, one_of("u2", ">i4", "S2", "M8[s]", object, "nonsense", None))
ODD_VALUES = one_of(
    300, 1e300, np.nan, 2**63, 2**70, 1j, np.float32(2.5), np.int8(-3), None, (1, 2)
)
VALUES = mostly(one_of(0, 7, -1, True, 1.5, -0.0), ODD_VALUES)
FACTORS = mostly(
    one_of(2, 0.1, [3], (1, 2.5), [1, 2, 3], np.array([[0.5], [3]]), np.array([2, 4], "u1")),
    one_of(0, [1, 0], 1e-60, 1e300, np.nan, "2", [True], [], np.ones((1, 1, 1, 1)), np.float16(3)),
)
SIDES = mostly(one_of("left", "right", "center"), one_of("up", None, ("left", "right"), ["left"]))
CUTS = one_of(True, False) | SIDES
CONVERTING = {"dtype": DTYPES, "scale": FACTORS, "mean": FACTORS, "std": FACTORS}
PLACING = {"axis": AXES, "shape": SIZES, "multiple_of": SIZES, "side": SIDES, "truncate": CUTS}
MODE = mostly(st.sampled_from(MODES), one_of("mean", None))
LIKE = one_of("its class", "its array", np.ones(1), np.ndarray, None)


class Drawn:
    """Draws a call's arguments. An array is drawn as a function that makes it, for each route."""

    def __init__(self, draw, library):
        self.draw, self.library = draw, library
        self.dtype = draw(mostly(USUAL_DTYPES, one_of(">i4", "S2")), label="dtype")

    def shape(self, ranks=(0, 1, 1, 2, 2, 3)):
        return [self.draw(SMALL) for _ in range(self.draw(one_of(*ranks)))]

    def array(self, shape=None, dtype=None):
        shape = self.shape() if shape is None else shape
        dtype = np.dtype(dtype or self.draw(mostly(st.just(self.dtype), USUAL_DTYPES)))
        values = self.draw(one_of([1, 2, 3, 0, 5], [1, 2, 3, 0, 5], [100, -3, 0, 70_000]))
        with np.errstate(over="ignore"):
            x = np.resize(np.array(values).astype(dtype), shape)
        x = np.asfortranarray(x).reshape(shape) if self.draw(one_in(4)) else x
        if self.library == "torch" and dtype.isnative and dtype.kind in "biufc":
            return Fresh(x, importlib.import_module("torch").from_numpy)
        is_quantized = dtype == "i1" and self.draw(one_in(3))
        return Fresh(x, quantized if is_quantized else np.asarray)

    def indices(self, *shape):
        values = [self.draw(mostly(SMALL, one_of(-1, -4))) for _ in range(math.prod(shape))]
        x = np.reshape(values, shape).astype(self.draw(mostly(one_of("i8", "i4"), USUAL_DTYPES)))
        return x.tolist() if self.draw(one_in(3)) else x

    def items(self):
        model, free = self.shape((1, 1, 1, 2, 2, 3, 0)), self.draw(mostly(st.just(0), one_of(1, 2)))
        shapes = [
            [self.draw(SMALL) if axis in (0, free) else n for axis, n in enumerate(model)]
            for _ in range(self.draw(SMALL))
        ]
        kind = self.draw(one_of("arrays", "arrays", "lists", "stacked", "ragged"))
        if kind == "stacked":
            return self.array([len(shapes), *model])
        if kind == "ragged" and model:
            offsets = np.cumsum([0, *[shape[0] for shape in shapes]])
            values = self.array([offsets[-1], *model[1:]])
            return Fresh(values.x, lambda x: tilefill.Ragged(values.wrap(x), offsets))
        arrays = [self.array(shape) for shape in shapes]
        return [each.x.tolist() for each in arrays] if kind == "lists" else arrays

    def options(self, **strategies):
        names = self.draw(st.lists(st.sampled_from(list(strategies)), max_size=3, unique=True))
        options = {name: self.draw(strategies[name], label=name) for name in names}
        if self.library == "torch" and "dtype" in options and self.draw(st.booleans()):
            name = self.draw(one_of("int64", "bfloat16", "float32", "uint8", "qint8"))
            options["dtype"] = getattr(importlib.import_module("torch"), name)
        if isinstance(like := options.get("like"), str):
            model = importlib.import_module(self.library).ones(1)
            options["like"] = type(model) if like == "its class" else model
        return options


class Fresh:
    def __init__(self, x, wrap):
        self.x, self.wrap = x, wrap

    def __repr__(self):
        return f"{self.wrap.__name__}({self.x!r})"


def quantized(x):
    return tilefill.QuantizedArray(x, tilefill.Quantization(0.5, 3))


def made(value):
    if isinstance(value, Fresh):
        return value.wrap(value.x.copy("K"))
    if type(value) is dict:
        return {key: made(entry) for key, entry in value.items()}
    return list(map(made, value)) if type(value) is list else value


def described(result):
    if isinstance(result, dict):
        return described(list(result.items()))
    if isinstance(result, (tuple, list)):
        return list(map(described, result))
    if isinstance(result, tilefill.Ragged):
        return described([result.values, result.offsets])
    if isinstance(result, tilefill.QuantizedArray):
        return result.quantization, described(result.data)
    if hasattr(result, "shape"):
        return type(result), result.dtype, tuple(result.shape), repr(result.tolist())
    return result


def outcome(function, arguments, options):
    """The result or the error, what `out` holds afterwards, and the types of the warnings."""
    arguments, options = made(arguments), made(options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = described(function(*arguments, **options))
        except (TypeError, ValueError, OverflowError, IndexError, MemoryError) as error:
            found = type(error), str(error)
    kinds = {warning.category for warning in caught} - {UserWarning}  # PyTorch gives those once
    return found, described(options.get("out")), kinds


def assert_routes_agree(function, arguments, options):
    with tilefill.use_backend("numpy"):  # for which native code declines every call
        expected = outcome(function, arguments, options)
    assert outcome(function, arguments, options) == expected
    return expected[0]


def a_collator(drawn):
    items = drawn.items()
    items = items if type(items) is list else []
    others = drawn.draw(one_of([1, 2, 3], [0.5, 1, True], ["a"] * 3, [[1], [2], []], [[1, 2]] * 3))
    own = drawn.options(value=VALUES, dtype=DTYPES, mask_dtype=DTYPES, return_mask=st.booleans())
    shared, mask = (
        drawn.options(like=LIKE, **CONVERTING, **PLACING),
        drawn.draw(one_of(None, "m", "m", "n", "b")),
    )
    pairs = zip(items, others, strict=False)
    samples = [{"b": item, "a": item, "n": other} for item, other in pairs]
    fields = {"a": own} | ({} if mask == "b" else drawn.draw(one_of({}, {"b": -1}, {"b": (0,)})))
    return [tilefill.Collate(fields, mask=mask, **shared), samples], {}


def a_mask(drawn):
    batch = drawn.array(drawn.shape((1, 2, 2, 2, 3)))
    return [batch, drawn.array(drawn.draw(mostly(st.just(batch.x.shape[:2]), st.none())))], {}


def a_call(*positional, **named):
    """Each positional argument is a strategy, or a method of Drawn."""

    def call(drawn):
        arguments = [each(drawn) if callable(each) else drawn.draw(each) for each in positional]
        return arguments, drawn.options(**named) if named else {}

    return call


ARRAY, ORDER = Drawn.array, one_of("C", "C", "F", "K")
COUNTS = st.builds(np.array, st.lists(SMALL, max_size=3), one_of("i8", "u1", "u8", "?"))
FUNCTIONS = {
    "full": a_call(SIZES, VALUES, dtype=DTYPES),
    "full_like": a_call(ARRAY, VALUES, dtype=DTYPES),
    **dict.fromkeys(["zeros", "ones"], a_call(SIZES, dtype=DTYPES)),
    **dict.fromkeys(["zeros_like", "ones_like"], a_call(ARRAY, dtype=DTYPES)),
    "fill": a_call(ARRAY, VALUES),
    **dict.fromkeys(["expand", "tile"], a_call(ARRAY, SIZES)),
    "repeat": a_call(ARRAY, SIZES | COUNTS, axis=AXES),
    "copy": a_call(ARRAY, order=ORDER, **CONVERTING),
    "pad": a_call(ARRAY, WIDTHS, mode=MODE, value=VALUES, constant_values=VALUES, **CONVERTING),
    "pad_to": a_call(ARRAY, mode=MODE, value=VALUES, **PLACING, **CONVERTING),
    "pad_batch": a_call(
        Drawn.items, value=VALUES, return_mask=one_of(True, 1), **PLACING, **CONVERTING
    ),
    "pad_batch with a mask": a_call(
        Drawn.items, mask_dtype=DTYPES, dtype=DTYPES, like=LIKE, **PLACING
    ),
    "pad_batch in a mode": a_call(Drawn.items, mode=MODE, value=VALUES, like=LIKE, **PLACING),
    "pack": a_call(Drawn.items, axis=AXES, like=LIKE, **CONVERTING),
    "pack two axes": a_call(Drawn.items, axis=one_of((1, 0), (0, 2), (2, 0, 1)), **CONVERTING),
    "unpad": a_mask,
    "Collate": a_collator,
}
SPECIAL = {
    "pack two axes": functools.partial(tilefill.pack, axis=(0, 1)),
    "pad_batch in a mode": functools.partial(tilefill.pad_batch, mode="reflect", return_mask=True),
    "pad_batch with a mask": functools.partial(tilefill.pad_batch, return_mask=True),
    "Collate": tilefill.Collate.__call__,
}
TAKE_OUT = {"expand", "tile", "repeat", "copy", "pad", "pad_to", "pad_batch"}


@pytest.mark.parametrize("integer", [np.int32, np.int64])
def test_numpys_integers_stay_on_the_native_route(integer):
    """Which types of C they are differs between systems."""
    assert native.functions["tile"]((X, integer(2)), {}).shape == (2, 6)
    assert native.functions["pad_batch"](([[1, integer(2)]],), {}).tolist() == [[1, 2]]


def test_every_reader_is_held_to_the_general_route():
    """Those of tilefill.numpy are held to NumPy itself, in tests/stand_ins."""
    names = {name.partition(".")[0] for name in native.functions} - {"numpy"}
    assert names <= set(FUNCTIONS) and set(native.kernels) == set(KERNELS)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_routes_of_a_function_agree_on_good_and_bad_arguments(name, library):
    function = SPECIAL.get(name) or getattr(tilefill, name)

    def check(draw):
        drawn = Drawn(draw, library)
        arguments, options = FUNCTIONS[name](drawn)
        note(f"{arguments}, {options}")
        found = assert_routes_agree(function, arguments, options)
        if name in TAKE_OUT and len(found) == 4:  # it is an array
            dtype = found[1] if isinstance(found[1], np.dtype) and draw(st.booleans()) else None
            options["out"] = drawn.array(draw(mostly(st.just(found[2]), st.none())), dtype)
            note(options["out"])
            assert_routes_agree(function, arguments, options)

    for_all(120, check)


def kernel_call(*sizes, key="input", constant=False, **attrs):
    """`sizes` are pairs of a key and a function from the input's rank to that tensor's shape."""

    def call(drawn):
        inputs = {key: drawn.array()}
        rank = drawn.draw(mostly(st.just(inputs[key].x.ndim), SMALL))
        inputs |= {name: drawn.indices(*shape(rank)) for name, shape in sizes}
        if constant and drawn.draw(st.booleans()):
            shape = drawn.draw(one_of((), (), (1,), (2,)))
            is_tensor = drawn.draw(st.booleans())
            inputs["constant_value"] = drawn.array(shape) if is_tensor else drawn.draw(VALUES)
        return inputs, drawn.options(**attrs) if attrs else {}

    return call


def a_fill(drawn):
    if drawn.draw(st.booleans()):
        return {"dims": drawn.indices(2), "value": drawn.array(drawn.shape((0, 0, 0, 1)))}, {}
    attrs = {"shape": drawn.draw(SIZES), "value": drawn.draw(VALUES)}
    return {}, attrs | drawn.options(dtype=DTYPES)


def an_onnx_pad(drawn):
    pads, mode = ("pads", lambda n: [2 * n]), MODE | one_of(b"edge", b"\xff")
    inputs, attrs = kernel_call(pads, key="data", constant=True, mode=mode)(drawn)
    if drawn.draw(one_in(3)):
        inputs["axes"] = drawn.indices(len(inputs["pads"]) // 2)
    return inputs, attrs


def a_constant_of_shape(drawn):
    attrs = {"value": drawn.array(drawn.draw(one_of((1,), (), (2,))))}
    return {"input": drawn.indices(drawn.draw(SMALL))}, drawn.draw(one_of(attrs, attrs, {}))


def vector(rank):
    return [rank]


def pairs(rank):
    return [rank, 2]


KERNELS = {
    "Fill": a_fill,
    **dict.fromkeys(["ZerosLike", "OnesLike"], kernel_call()),
    "Tile": kernel_call(("multiples", vector)),
    **dict.fromkeys(["BroadcastTo", "onnx.Expand"], kernel_call(("shape", vector))),
    "Pad": kernel_call(("paddings", pairs), constant=True),
    "MirrorPad": kernel_call(("paddings", pairs), mode=one_of("reflect", "SYMMETRIC", "edge")),
    "Repeat": kernel_call(("repeats", lambda n: [n] if n else []), axis=AXES),
    "onnx.Pad": an_onnx_pad,
    "onnx.Tile": kernel_call(("repeats", vector)),
    "onnx.ConstantOfShape": a_constant_of_shape,
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", KERNELS)
def test_the_routes_of_a_kernel_agree_on_good_and_bad_arguments(name, library):
    def configured(inputs, attrs):
        return kernels.configure(name, inputs, attrs).run()

    def check(draw):
        arguments = list(KERNELS[name](Drawn(draw, library)))
        note(arguments)
        once = assert_routes_agree(functools.partial(kernels.run, name), arguments, {})
        assert assert_routes_agree(configured, arguments, {}) == once

    for_all(80, check)
