"""Tensors whose memory we cannot reach give what NumPy arrays give, by PyTorch's own operations."""

import functools
import http
import io

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import strategies as st
from support import calls
from support.arrays import assert_same
from support.engines import HOST
from support.numbers import near_ties
from support.processes import run_python
from support.properties import for_all
from support.pytorch import VERSION, from_version, jit_trace, skip_before
from support.traced import CALLS, COLOUR, RAGGED_CALLS, sample
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tilefill

pytestmark = pytest.mark.filterwarnings(
    "ignore:Dynamo", "ignore:.*torch.jit", "ignore::torch.jit.TracerWarning"
)
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
ALL_CALLS = CALLS | RAGGED_CALLS
ROWS = {
    0: torch.export.Dim.DYNAMIC if VERSION >= (2, 6) else torch.export.Dim("n", min=4, max=10**6)
}
ZERO_WIDTH = "its own padding ties a graph to whether a width is 0"
NEW_EXPORTER = {"dynamo": True, "verbose": False}
export = functools.partial(torch.export.export, strict=False)  # the default from PyTorch 2.8


class Image(torch.Tensor):
    pass


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def tensor(rows):
    return torch.from_numpy(sample(rows))


def check(function, call, rows):
    result, expected = function(tensor(rows)), call(sample(rows))
    assert_same(result.contiguous().numpy(), np.ascontiguousarray(expected))
    return result, expected


def skip_if_a_width_may_be_zero(call):
    if call in (CALLS["to a multiple"], CALLS["a mask"]):
        skip_before((2, 5), ZERO_WIDTH)


def whole(call, backend="aot_eager", **options):
    return torch.compile(call, fullgraph=True, backend=backend, **options)


@pytest.mark.parametrize("kind", calls.CALLS)
def test_random_calls_on_a_subclass(kind):
    def holds(draw):
        shape = draw(st.lists(st.integers(0, 5), max_size=3))
        dtype = draw(st.sampled_from(["?", "u1", "i8", "f2", "f8", "c8"]))
        x = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
        call, image = draw(kind(HOST, x)), torch.tensor(x).as_subclass(Image)
        result = call(image)
        assert type(result) is Image and result.is_contiguous()
        assert not np.shares_memory(result.numpy(), image.numpy())
        assert_same(result.numpy(), call.expected)

    for_all(100, holds)


@pytest.mark.parametrize("call", ALL_CALLS.values(), ids=ALL_CALLS)
def test_subclasses_meta_and_fake_tensors(call):
    result, expected = check(lambda x: call(x.as_subclass(Image)), call, 4)
    assert not result.numel() or result.stride() == torch.from_numpy(expected).stride()
    meta = call(tensor(4).to("meta"))
    with FakeTensorMode():
        fake = call(torch.empty(4, 3))
    assert meta.is_meta and type(fake) is not torch.Tensor
    assert (meta.shape, meta.dtype) == (fake.shape, fake.dtype) == (result.shape, result.dtype)


@pytest.mark.parametrize("call", ALL_CALLS.values(), ids=ALL_CALLS)
def test_vmap(call):
    batch = torch.stack([tensor(4), tensor(4) / 2])
    assert torch.equal(torch.vmap(call)(batch), torch.stack([call(x) for x in batch]))


@pytest.mark.parametrize("call", ALL_CALLS.values(), ids=ALL_CALLS)
def test_gradients_in_torch_func_and_forward_mode(call):
    def loss(x):
        return call(x).float().clamp(-9, 9).square().sum() + x.sum()

    x = tensor(4).requires_grad_()
    (expected,) = torch.autograd.grad(loss(x), x)
    torch.testing.assert_close(torch.func.grad(loss)(x.detach()), expected)
    with forward_ad.dual_level():
        _, slope = forward_ad.unpack_dual(loss(forward_ad.make_dual(x.detach(), torch.ones(4, 3))))
    torch.testing.assert_close(slope, expected.sum(), rtol=1e-3, atol=1e-3)


@every_call
def test_make_fx(call):
    check(make_fx(lambda x: call(x))(torch.zeros(4, 3)), call, 4)


@every_call
def test_jit_trace(call):
    traced = jit_trace(Module(call), torch.zeros(4, 3), check_trace=False)
    for rows in (4, 7):
        check(traced, call, rows)
    assert "tilefill::" not in str(traced.inlined_graph)


@every_call
@pytest.mark.costly
def test_one_graph_for_all_lengths(call):
    skip_if_a_width_may_be_zero(call)
    counter = CompileCounterWithBackend("aot_eager")
    compiled = whole(call, counter)
    first = tensor(7)
    torch._dynamo.mark_dynamic(first, 0)
    compiled(first)
    for rows in (4, 5, 8, 11):
        check(compiled, call, rows)
    assert counter.frame_count == 1


@every_call
@pytest.mark.costly
def test_an_exported_program_takes_any_length_and_names_only_pytorchs_operators(call):
    skip_if_a_width_may_be_zero(call)
    program = export(Module(call), (tensor(7),), dynamic_shapes=(ROWS,))
    assert not [node for node in program.graph.nodes if "tilefill" in str(node.target)]
    for rows in (4, 5, 8, 11):
        check(program.module(), call, rows)


class Model(torch.nn.Module):
    def __init__(self, colour=COLOUR):
        super().__init__()
        self.colour = colour
        self.register_buffer("mean", torch.tensor([0.5, 0.25, 0.125]))
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0, 4.0]))

    def forward(self, x):
        y = tilefill.pad(x * self.weight, ((2, 1), (0, 0)), "reflect", mean=self.mean)
        y = tilefill.pad(tilefill.repeat(y, 2, 0), ((1, 1), (0, 0)), value=self.colour)
        y = tilefill.pad_to(y, axis=0, multiple_of=4, value=0.1)
        return y + tilefill.full((y.shape[0], 1), 0.25, x.dtype)

    def in_numpy(self, x):
        y = np.pad(x * np.float32([1, 2, 4]) - self.mean.numpy(), ((2, 1), (0, 0)), "reflect")
        y = np.vstack([COLOUR, y.repeat(2, 0), COLOUR], dtype=np.float32)
        return np.pad(y, ((0, -len(y) % 4), (0, 0)), constant_values=0.1) + np.float32(0.25)


def test_a_model_under_inductor():
    model, counter = Model(), CompileCounterWithBackend("inductor")
    compiled = whole(model, counter, dynamic=True)
    for rows in (5, 6, 9):
        x = tensor(rows)
        assert_same(compiled(x).detach().numpy(), model.in_numpy(x.numpy()))
        gradients = [
            torch.autograd.grad(f(x).square().sum(), model.weight) for f in (compiled, model)
        ]
        torch.testing.assert_close(*gradients)
    assert counter.frame_count == (1 if VERSION >= (2, 8) else 2)  # once more, for a width of 0


def test_every_call_under_inductor():

    def every(x):
        return [call(x) for call in CALLS.values()]

    compiled, first = whole(every, "inductor"), tensor(7)
    torch._dynamo.mark_dynamic(first, 0)
    compiled(first)
    for rows in (4, 9):
        for result, expected in zip(compiled(tensor(rows)), every(sample(rows)), strict=True):
            assert_same(result.contiguous().numpy(), np.ascontiguousarray(expected))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.costly
def test_a_saved_model_loads_without_tilefill(strict, tmp_path):
    skip_before((2, 5), ZERO_WIDTH)
    # Older strict exporters fail on any module that reads a NumPy array from an attribute.
    colour = COLOUR.tolist() if strict and VERSION < (2, 12) else COLOUR
    model, file = Model(colour), tmp_path / "model.pt2"
    program = torch.export.export(model, (tensor(5),), dynamic_shapes=(ROWS,), strict=strict)
    torch.export.save(program, file)
    code = f"""
        import sys, torch
        sys.modules["tilefill"] = None
        print(torch.export.load({str(file)!r}).module()(torch.ones(8, 3)).tolist())
    """
    assert run_python(code) == str(model.in_numpy(np.ones((8, 3), np.float32)).tolist())


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_every_call_and_a_model_in_onnxruntime(tmp_path):
    skip_before((2, 6), "its exporter to ONNX takes dynamic shapes")
    model, file = Model(), tmp_path / "model.onnx"
    exact = lambda x: tilefill.pad(x.long(), 1, value=2**60 + 7)  # noqa: E731
    both = Module(lambda x: [model(x), exact(x), *[call(x) for call in CALLS.values()]]).eval()
    both.model = model.eval()
    torch.onnx.export(both, (tensor(7),), file, dynamic_shapes=(ROWS,), **NEW_EXPORTER)
    session = onnxruntime.InferenceSession(file)
    for rows in (4, 9):
        x = sample(rows)
        ours, whole_numbers, *others = session.run(None, {"x": x})
        assert_same(ours, model.in_numpy(x))
        assert whole_numbers[0, 0] == 2**60 + 7
        for result, (name, call) in zip(others, CALLS.items(), strict=True):
            np.testing.assert_allclose(result, call(x), rtol=1e-6, err_msg=name, strict=True)


def test_a_model_under_vmap_and_grad_together():
    skip_before((2, 5), "the compiler cannot follow functional_call")
    # PyTorch cannot compile a transform that reads a NumPy array.
    model, batch = Model(COLOUR.tolist()), torch.stack([tensor(5), tensor(5) / 2])

    def loss(weight, x):
        return torch.func.functional_call(model, {"weight": weight}, x).square().sum()

    each = torch.vmap(torch.func.grad(loss), (None, 0))
    expected = [torch.autograd.grad(loss(model.weight, x), model.weight)[0] for x in batch]
    for function in (each, whole(each)):
        torch.testing.assert_close(function(model.weight.detach(), batch), torch.stack(expected))


def test_compile_as_the_first_use_in_a_process():
    code = """
        import torch, tilefill
        f = torch.compile(lambda x: tilefill.pad(x + 1, 1, value=2**60 + 7), fullgraph=True)
        print(f(torch.tensor([4])).tolist())
    """
    assert run_python(code, timeout=600) == str([2**60 + 7, 5, 2**60 + 7])


def test_compile_keeps_values_exact_and_takes_new_counts():
    pad = whole(lambda x: tilefill.pad(x, 1, constant_values=(2**60 + 7, 0.0)))
    assert pad(torch.tensor([1])).tolist() == [2**60 + 7, 1, 0]
    repeat = whole(lambda x, n: tilefill.repeat(x, n, (0, 1)))
    assert [repeat(torch.ones(1, 2), n).shape for n in (2, 3)] == [(2, 4), (3, 6)]


def test_compile_takes_new_values_and_axes():

    def call(x, value, axis):
        return tilefill.pad(tilefill.repeat(x, 2, axis), 1, value=value)

    compiled, x = whole(call, dynamic=True), tensor(2)
    for value, axis in [
        (0.1, 0),
        (0.2, -1),
        (3, 1),
        (4, 1),
        (np.array(5.0), 0),
        (np.array(6.0), 0),
    ]:
        assert torch.equal(compiled(x, value, axis), call(x, value, axis))


@pytest.mark.parametrize(
    "value",
    [np.float32(1.5), np.arange(2), (np.int8(1), torch.tensor(2.5)), http.HTTPStatus.OK, "-inf"],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2])
@pytest.mark.costly
def test_compile_takes_values_of_any_library(value, dtype):
    def pad(x):
        return tilefill.pad(x, ((1, 0), (0, 0)), value=value).float()

    x = torch.ones(1, 2).to(dtype)
    if dtype is torch.float8_e5m2:
        skip_before((2, 7), "float8 cannot be traced")
    assert torch.equal(whole(pad)(x), pad(x))


def test_compile_takes_any_name_for_a_dtype():
    x, ones = torch.ones(2), whole(lambda x, dtype: tilefill.ones_like(x, dtype))
    for dtype in (
        torch.int16,
        np.int8,
        np.float16,
        np.dtype("i2"),
        np.dtype("i4"),
        "u1",
        int,
        bool,
    ):
        assert ones(x, dtype).dtype == tilefill.copy(x, dtype).dtype


@pytest.mark.parametrize(
    ("sizes", "fullgraph"), [(np.int64(2), True), (range(1, 3), True), (torch.tensor([2]), False)]
)
def test_compile_takes_sizes_of_any_library(sizes, fullgraph):
    fullgraph &= VERSION >= (2, 10) or type(sizes) is range  # before, `item` breaks the graph
    tile = torch.compile(
        lambda x: tilefill.tile(x, sizes), fullgraph=fullgraph, backend="aot_eager"
    )
    assert torch.equal(tile(torch.ones(1, 1)), torch.ones(1, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tilefill.repeat(x + 1, torch.tensor([1, 2]), 0),
        lambda x: tilefill.repeat(x + 1, np.array([1, 2]), 0),
        lambda x: x + torch.from_numpy(tilefill.tile(tilefill.full(1, 2.0), 3)),
        lambda x: tilefill.kernels.run("Tile", {"input": x + 1, "multiples": [2, 1]}),
        *RAGGED_CALLS.values(),
    ],
)
@pytest.mark.costly
def test_compile_breaks_its_graph_around_the_rest(function):
    assert torch.equal(torch.compile(function, backend="aot_eager")(tensor(2)), function(tensor(2)))


@pytest.mark.parametrize("key", ["ids", 0])
def test_compile_leaves_a_collator_to_numpy(key):
    collate = tilefill.Collate({key: {"value": (7,), "dtype": np.uint8}})
    step = torch.compile(
        lambda t, rows: (t + 1, collate([{key: row} for row in rows])[key]), backend="eager"
    )
    assert_same(step(torch.ones(1), [[1, 2], [3]])[1], np.array([[1, 2], [3, 7]], np.uint8))
    with pytest.raises(OverflowError, match=rf"^Collate: key {key!r}: item 0"):
        step(torch.ones(1), [[300], [3]])


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.filterwarnings("ignore:.*not writable")
def test_compile_leaves_numpy_arrays_to_numpy(backend):
    base = np.arange(24.0).reshape(4, 6)
    for x in (base[::2, ::-2], np.broadcast_to(base[0], (2, 6)), base.astype("U4")):
        torch.compiler.reset()
        padded = torch.compile(lambda t, x: (t + 1, tilefill.pad(x, 1, value=3)), backend="eager")
        with tilefill.use_backend(backend):
            assert np.array_equal(padded(torch.ones(1), x)[1], np.pad(x, 1, constant_values=3))


TRACERS = {
    "compile": lambda call, x: whole(call)(x),
    "export": lambda call, x: export(Module(call), (x,)).module()(x),
    "jit.trace": lambda call, x: jit_trace(Module(call), x, check_trace=False)(x),
    "make_fx": lambda call, x: make_fx(lambda x: call(x))(x)(x),
    "vmap": lambda call, x: torch.vmap(call)(x[None])[0],
}
every_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


@every_tracer
@pytest.mark.parametrize(
    "call",
    [
        lambda x: tilefill.repeat(x, x, 0),
        lambda x: tilefill.tile(x, x),
        lambda x: tilefill.pad(x, x),
    ],
)
def test_a_shape_that_depends_on_data_gets_a_clear_error(trace, call):
    with pytest.raises(Exception, match=r"(repeat|tile|pad): .*cannot depend on data"):
        trace(call, torch.tensor([1, 2]))


@every_tracer
def test_an_element_that_does_not_fit_is_refused(trace):
    def narrowed(x):
        return tilefill.copy(x, torch.uint8)

    assert trace(narrowed, torch.tensor([-0.5, 255.5])).tolist() == [0, 255]
    for bad in (256.0, -1.0, float("nan")):
        with pytest.raises((OverflowError, ValueError, RuntimeError), match="cannot store"):
            trace(narrowed, torch.tensor([1, bad]))


@every_tracer
def test_values_and_starts_may_be_traced(trace):
    def call(x):
        y = tilefill.pad(x.float(), 1, constant_values=(x[0], x[1]), std=x[1])
        return tilefill.pad_batch([y, tilefill.full_like(y, x[1])], shape=5, at=x - 2)

    assert trace(call, torch.tensor([1, 4])).tolist() == [[0.25, 1, 4, 0, 0], [0, 0, 4, 4, 4]]


@every_tracer
def test_writing_in_place(trace):
    def call(x):
        out = tilefill.zeros_like(x, shape=(3, 4))
        tilefill.tile(x, 2, out=out[0])
        tilefill.fill(out[1:, ::2], (5, 6))
        tilefill.fill(out[2, 1], 7)
        tilefill.pad_batch([x[:1]], 9, shape=2, out=out[1:2, 1::2])
        return out

    expected = [[1, 2, 1, 2], [5, 1, 6, 9], [5, 7, 6, 0]]
    assert trace(call, torch.tensor([1.0, 2.0])).tolist() == expected


def narrowed(x):
    return tilefill.copy(x, torch.bfloat16)


@pytest.mark.parametrize("name", ["compile", "vmap"])
def test_a_narrow_float_is_rounded_once(name):
    values = [1 + 2**-8 + 2**-30, -0.0, -np.inf]
    x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    result = TRACERS[name](narrowed, x)
    assert repr(result.tolist()) == repr([1 + 2**-7, -0.0, -np.inf])
    assert torch.autograd.grad(result[0], x)[0].tolist() == [1, 0, 0]


def test_a_narrow_float_has_gradients_in_torch_func():
    x = torch.ones(2, dtype=torch.float64)
    assert torch.func.jvp(narrowed, (x,), (3 * x,))[1].tolist() == [3, 3]
    assert torch.func.grad(lambda x: narrowed(x).sum())(x).tolist() == [1, 1]


def test_inductor_never_returns_the_input_itself():
    def copies(x):
        return [
            tilefill.copy(x),
            tilefill.copy(x, scale=1, mean=0, std=(1, 1, 1)),
            tilefill.pad(x, {0: (-1, 0)}),
            tilefill.pad(x, {0: (-1, 0)}, "edge"),
            tilefill.pad_batch([x]),
            tilefill.repeat(x, 1),
            tilefill.tile(x, 1),
        ]

    x = tensor(4)
    for result in whole(copies, "inductor")(x):
        assert not np.shares_memory(result.numpy(), x.numpy())


@pytest.mark.parametrize("name", ["compile", "export", "vmap"])
@pytest.mark.parametrize("dtype", [torch.uint16, torch.float16, torch.float8_e4m3fn])
def test_rare_dtypes_and_autocast(name, dtype):
    def call(x):
        return tilefill.pad_batch([tilefill.pad(x, 1, "reflect"), tilefill.repeat(x, [2, 1])], 3)

    def traced():
        with torch.autocast("cpu"):
            return TRACERS[name](call, torch.tensor([1, 2]).to(dtype))

    if dtype is torch.uint16 and name != "vmap":
        skip_before((2, 5), "the compiler lacks uint16")
    if name == "export":
        skip_before((2, 6), "an exported program forgets where autocast was off")
    if dtype is torch.float8_e4m3fn:
        skip_before((2, 7), "float8 cannot be traced")
    needed = (2, 10) if name == "vmap" and dtype is not torch.float16 else (2, 4)
    if (result := from_version(needed, traced)) is not None:
        assert result.dtype == dtype and result.tolist() == [[2, 1, 2, 1], [1, 1, 2, 3]]


def test_compile_takes_numpys_integers_as_values_without_compiling_again():
    skip_before((2, 12), "an element of a NumPy array breaks the graph")
    counter = CompileCounterWithBackend("aot_eager")
    pad = whole(lambda x, values: tilefill.pad(x, 1, value=values[0]), counter)
    x = torch.ones(1, dtype=torch.uint8)
    assert [pad(x, np.array([n]))[0] for n in range(3)] == [0, 1, 2] and counter.frame_count == 1


@every_tracer
def test_lists_that_hold_tensors(trace):
    def call(x):
        return tilefill.pad_batch([tilefill.full(2, (x[0], 2.5), like=x), [3]])

    assert trace(call, torch.tensor([1])).tolist() == [[1, 2.5], [3, 0]]
    with pytest.raises(Exception, match="at must be whole numbers"):
        trace(lambda x: tilefill.pad_batch([x], shape=2, at=[x[0]]), torch.tensor([0.5]))


def test_a_batch_takes_its_order_from_an_item_that_has_one():
    x = torch.ones(2, 3).as_subclass(Image)
    assert tilefill.pad_batch([x[:1, :1], x.T], order="K").stride() == (6, 1, 3)


def test_plain_tensors_go_into_numpy_beside_forward_mode():
    x, out = torch.ones(1), np.zeros(2, np.float32)
    with forward_ad.dual_level():
        assert tilefill.tile(x, 2, out=out).tolist() == [1, 1]
        with pytest.raises(TypeError, match="NumPy out"):
            tilefill.tile(forward_ad.make_dual(x, x), 2, out=out)


def test_plain_arrays_go_into_a_subclass():
    out = torch.zeros(2, 2).as_subclass(Image)
    assert tilefill.pad_batch([[1], [2, 3]], out=out) is out and out.tolist() == [[1, 0], [2, 3]]
    assert tilefill.tile(np.float32([4, 5]), (2, 1), out=out).tolist() == [[4, 5]] * 2
    with pytest.raises(TypeError, match="cannot reach"):
        tilefill.copy(out, out=np.zeros((2, 2), np.float32))
    assert type(tilefill.zeros_like(out)) is Image


def test_new_tensors_where_there_is_no_memory():
    assert tilefill.ones(2, device=torch.device("meta")).is_meta
    assert tilefill.zeros_like(torch.ones(2), device="meta").is_meta
    with torch.device("meta"):
        assert tilefill.pad_batch([[1], [2, 3]], dtype=torch.bfloat16).is_meta
    tilefill.ones(2, torch.float32)  # a dtype takes the native route from its first use on
    gradient = torch.func.grad(lambda x: (x * tilefill.full(2, 3, torch.float32)).sum())
    assert gradient(torch.ones(2)).tolist() == [3, 3]


def in_onnxruntime(module, example, **options):
    file = io.BytesIO()
    if options["dynamo"]:
        program = torch.onnx.export(module, (example,), dynamic_shapes=(ROWS,), **NEW_EXPORTER)
        file.write(program.model_proto.SerializeToString())
    else:
        torch.onnx.export(module, (example,), file, input_names=["x"], **options)
    session = onnxruntime.InferenceSession(file.getvalue())
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


# Each gives a function, from a module and an example of its input.
SAVERS = {
    "jit.trace": jit_trace,
    "export": lambda module, x: export(module, (x,), dynamic_shapes=(ROWS,)).module(),
    "ONNX": functools.partial(in_onnxruntime, dynamo=True),
    "traced ONNX": functools.partial(in_onnxruntime, dynamo=False, dynamic_axes={"x": [0]}),
}
every_saver = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@every_saver
def test_a_saved_graph_fails_on_what_the_call_would_refuse(save):
    if save in (SAVERS["export"], SAVERS["ONNX"]):
        skip_before((2, 6), "Dim.DYNAMIC lets the tracer bound a size")

    def both(x):
        narrowed = tilefill.pad_to(x, 3, truncate=True, value=9, dtype=torch.uint8)
        return torch.cat(
            [narrowed.float(), tilefill.pad_to(x, 5), tilefill.pad_batch([x], shape=(5,))[0]]
        )

    saved = save(Module(both).eval(), torch.ones(4))
    for good in ([-0.5, 255.5], [1, 2, 3, 300.0]):
        assert torch.equal(saved(torch.tensor(good)), both(torch.tensor(good)))
    for bad in ([1, 256.0], [1, -1.0], [1, float("nan")], [1.0] * 6):
        with pytest.raises(Exception, match=r"(?i)out of|cannot store|guard|too long|invalid|<= 5"):
            saved(torch.tensor(bad))


@pytest.mark.parametrize("name", ["jit.trace", "export"])
@pytest.mark.parametrize("source", ["f8", "i8", "u4"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_saved_graph_rounds_a_narrow_float_once(name, source, dtype):
    x = torch.from_numpy(near_ties(source))
    narrowed = Module(lambda x: tilefill.copy(x, dtype))
    with np.errstate(over="ignore"):
        expected = narrowed(x)
    assert torch.equal(SAVERS[name](narrowed, x)(x).view(torch.int16), expected.view(torch.int16))


@every_tracer
def test_what_is_cut_away_need_not_fit(trace):
    def cut(x):
        mirrored = tilefill.pad(x, (2, -1), "symmetric", dtype=torch.uint8)
        batch = tilefill.pad_batch([x, x[:1]], 7, shape=2, truncate=True, dtype=torch.uint8)
        return torch.cat([mirrored, batch.flatten()])

    assert trace(cut, torch.tensor([1, 2, 300])).tolist() == [2, 1, 1, 2, 1, 2, 1, 7]


@pytest.mark.parametrize("name", ["compile", "export", "jit.trace", "make_fx"])
@pytest.mark.parametrize("larger", [0, 1])
def test_order_k_follows_the_largest_item_as_in_eager_code(name, larger):
    def batch(x):
        items = [x[:2, :2], x.T] if larger else [x[:2, :2].T, x]
        return tilefill.pad_batch(items, order="K")

    x = torch.ones(3, 4)
    assert TRACERS[name](batch, x).stride() == batch(x).stride()


@every_tracer
def test_a_traced_mask_never_covers_padding(trace):
    with pytest.raises(Exception, match="axis=1"):
        trace(lambda x: tilefill.pad_batch([x, x[:, :1]], return_mask=True)[1], torch.ones(2, 3))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: tilefill.pad([x, x], 1),
        lambda x: tilefill.copy([[x[0], 1.0]], torch.float32),
        lambda x: tilefill.pad_batch([[x], [x]]),
        lambda x: tilefill.full(2, x),
        lambda x: tilefill.pad(np.ones(2, "f4"), 1, value=x[0]),
        lambda x: tilefill.copy(np.ones(2), mean=x),
    ],
)
def test_a_tangent_is_never_dropped(call):
    x = torch.ones(2)
    with forward_ad.dual_level():
        assert call(x) is not None
        with pytest.raises(ValueError, match="forward-mode gradient"):
            call(forward_ad.make_dual(x, x))
    with pytest.raises((ValueError, TypeError)):
        torch.func.jvp(lambda x: torch.as_tensor(call(x)), (x,), (x,))
