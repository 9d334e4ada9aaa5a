"""Memory that moves, shrinks or is reshaped around a call. `make test-native` adds sanitizers."""

import contextlib
import itertools
import os
import pickle
import threading

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from support.arrays import assert_same
from support.processes import meddling, run_python
from support.properties import for_all
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tilefill
import tilefill.torch
from tilefill import Collate, Ragged, kernels

pytestmark = pytest.mark.filterwarnings("ignore:Setting the:DeprecationWarning")

MOVES = {
    "shared": lambda x: x.share_memory_(),
    "grown": lambda x: x.resize_(20_000)[6000:].zero_(),
    "freed": lambda x: x.untyped_storage().resize_(0),
    "replaced": lambda x: x.set_(torch.zeros(3, dtype=x.dtype)),
}


def litter(like):
    """Takes memory that has just been freed, so that reading it shows even with no sanitizer."""
    return [torch.full_like(like, 77) for _ in range(8)], [
        np.full(like.shape, 77) for _ in range(8)
    ]


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
def test_a_ragged_outlives_a_move_of_its_offsets(move, library):
    values, offsets = np.arange(600), torch.arange(0, 601, 3)
    ragged = Ragged(library(values), offsets)
    kept = ragged[5:], ragged.offsets
    move(offsets)
    _ = litter(torch.arange(201))
    assert_same(np.asarray(tilefill.pad_batch(ragged)), values.reshape(-1, 3))
    assert kept[0][0].tolist() == [15, 16, 17] and kept[1].tolist() == list(range(0, 601, 3))
    assert pickle.loads(pickle.dumps(ragged))[199].tolist() == [597, 598, 599]


def test_a_ragged_follows_its_values_and_holds_numpys_offsets_in_place():
    values, offsets = torch.arange(6), np.array([0, 2, 6])
    rows = Ragged(values, offsets)[1:]
    values.share_memory_()
    with pytest.raises(ValueError, match="resize"):
        offsets.resize(10_000, refcheck=False)
    assert tilefill.pad_batch(rows).tolist() == [[2, 3, 4, 5]]
    del rows
    offsets.resize(10_000, refcheck=False)


def test_a_stacked_key_is_no_view_of_a_tensor():
    labels = torch.arange(100)
    batch = Collate({"ids": 0})({"ids": [[1]] * 100, "label": labels})
    labels.share_memory_()
    _ = litter(labels)
    assert batch["label"].tolist() == list(range(100)) and batch["label"].flags.writeable


READERS = {
    "tile": lambda x: tilefill.tile(x, 2),
    "copy, as a cast": lambda x: tilefill.copy(x, torch.float64),
    "flattened": lambda x: tilefill.repeat(x, [1] * x.numel()),
    "item": lambda x: tilefill.pad_batch([x, x]),
    "stacked items": lambda x: tilefill.pad_batch(x),
    "mixed items": lambda x: tilefill.pad_batch([torch.ones(1, 1).double(), x], dtype=float),
    "in a list": lambda x: tilefill.pad([x, x], 1),
    "value": lambda x: tilefill.full(x.shape, x, float),
    "factor": lambda x: tilefill.copy(np.ones(x.shape), mean=x),
    "out": lambda x: tilefill.fill(x, 1),
    "unpad": lambda x: tilefill.unpad(x, np.ones(x.shape)),
    "kernel": lambda x: kernels.run("Tile", {"input": x, "multiples": [1, 1]}),
}
KINDS = {
    "float32": lambda: torch.ones(40, 50),
    "bfloat16": lambda: torch.ones(40, 50, dtype=torch.bfloat16),
    "a later part": lambda: torch.ones(80, 50)[40:],
    "transposed": lambda: torch.ones(40, 50).T,
    "negated": lambda: torch.ones(40, 50)._neg_view(),
    "quantized": lambda: torch.quantize_per_tensor(torch.ones(40, 50), 1, 0, torch.qint8),
}


@pytest.mark.parametrize("call", READERS.values(), ids=READERS)
@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_storage_that_is_too_small_is_refused(call, make):
    x = make()
    x.untyped_storage().resize_(size := x.untyped_storage().nbytes() - 1)
    with pytest.raises(ValueError, match="too little"):
        call(x)
    assert x.untyped_storage().nbytes() == size


def test_a_warmed_kernel_refuses_a_storage_that_is_too_small():
    x, out = torch.ones(100), torch.ones(200)
    kernel = kernels.configure("Tile", {"input": x, "multiples": [2]})
    for shrunk in (out, x):
        kernel.run(torch.ones(200), input=torch.ones(100))
        shrunk.untyped_storage().resize_(40)
        with pytest.raises(ValueError, match="too little"):
            kernel.run(out if shrunk is out else None)


class Meddler:
    """Reads as `value`, but first runs `change`."""

    def __init__(self, value, change):
        self.value, self.change = value, change


class AsArray(Meddler):
    def __array__(self, dtype=None, copy=None):
        self.change()
        return np.array(self.value)


class AsIndex(Meddler):
    def __index__(self):
        self.change()
        return self.value


class AsFloat(Meddler):
    def __float__(self):
        self.change()
        return float(self.value)


# Each takes a (200, 30) array of int64, an `out` like it, and what wraps an array or an integer.
CALLS = [
    lambda x, out, array, index: tilefill.pad_batch([x, x[:3]], array(5)),
    lambda x, out, array, index: tilefill.pad_batch([x], shape=index(210), axis=0),
    lambda x, out, array, index: tilefill.pad_batch([x], multiple_of=index(7), return_mask=True)[0],
    lambda x, out, array, index: tilefill.pad_batch([x], shape=200, axis=0, at=array([2])),
    lambda x, out, array, index: tilefill.pad_batch([x], mean=array(2), std=array(4)),
    lambda x, out, array, index: tilefill.pad_batch([x, [[array(1)]]], dtype="i4"),
    lambda x, out, array, index: tilefill.pad_batch(x, array(5), shape=index(31), dtype="i2"),
    lambda x, out, array, index: tilefill.pad_batch(x, array(5), out=out),
    lambda x, out, array, index: tilefill.pad_batch(Ragged(x, [0, 3, 200]), array(5)),
    lambda x, out, array, index: tilefill.unpad(x, array(np.ones((200, 30)))).values,
    lambda x, out, array, index: tilefill.pad(x, index(1), value=array(5)),
    lambda x, out, array, index: tilefill.pad(x, 1, value=array(5), dtype="i4"),
    lambda x, out, array, index: tilefill.pad_to(x, index(300), value=array(5)),
    lambda x, out, array, index: tilefill.copy(x, mean=array(2)),
    lambda x, out, array, index: tilefill.copy(np.ones((200, 30)), scale=x, mean=array(2)),
    lambda x, out, array, index: tilefill.copy(array(np.ones((200, 30), int)), out=out),
    lambda x, out, array, index: tilefill.tile([x, array(np.ones((200, 30), int))], 1),
    lambda x, out, array, index: tilefill.fill(out, array(5)),
    lambda x, out, array, index: tilefill.full((index(2), 200, 30), x),
    lambda x, out, array, index: tilefill.repeat(array(np.arange(6000)), x.reshape(-1) % 3),
    lambda x, out, array, index: tilefill.repeat(x, array([1] * 30), index(1)),
    lambda x, out, array, index: kernels.run(
        "Pad", {"input": x, "paddings": [[1, 1], [0, 0]], "constant_value": array(5)}
    ),
]
NUMPY_MOVES = {
    "grown": lambda x: x.resize(x.size + 100_000, refcheck=False),
    "shrunk": lambda x: x.resize(1, refcheck=False),
}


def _set(name, value):
    return lambda x: setattr(x, name, value)


def test_arrays_that_change_while_the_arguments_are_read():
    """The result is that of the arrays before the change or after it, or else an error."""

    def outcome(call, x, out, array=np.array, index=int):
        with contextlib.suppress(ValueError, TypeError, RuntimeError, IndexError):
            return np.array(call(x, out, array, index).tolist()).tolist()

    def check(draw):
        call, is_tensor = draw(st.sampled_from(CALLS)), draw(st.booleans(), label="tensors")
        moves = MOVES if is_tensor else NUMPY_MOVES | {"reshaped": _set("shape", (30, 200))}
        move = moves[draw(st.sampled_from(list(moves)), label="move")]
        backend, key = draw(st.sampled_from(["cpu", "numpy"])), draw(st.sampled_from([0, 0, 1]))
        turn, turns, kept = draw(st.integers(0, 2), label="turn"), itertools.count(), []

        def make():
            own = torch.arange(6000).reshape(200, 30).clone()
            return own if is_tensor else np.array(own.tolist())

        def change():
            if next(turns) == turn:
                move(arrays[key])
                kept.append(litter(torch.arange(6000)))

        arrays = make(), make()
        with tilefill.use_backend(backend):
            before = outcome(call, make(), make())
            wrappers = lambda v: AsArray(v, change), lambda v: AsIndex(v, change)
            result = outcome(call, *arrays, *wrappers)
            assert before is not None
            assert result is None or result == before or result == outcome(call, *arrays)

    for_all(600, check)


def test_an_element_that_moves_an_earlier_item():
    x = torch.arange(6000.0)
    with pytest.raises(ValueError, match="moved"):
        tilefill.pad(x, 1, value=AsFloat(1, x.share_memory_), dtype=float)


@pytest.mark.parametrize("rows", [30, 3000])  # with and without the GIL
def test_arrays_that_another_thread_changes(rows):
    x, out = np.ones((rows, 24), np.int32), np.ones((rows, 24), np.int32)
    tensor, counts = torch.ones(rows, 24, dtype=torch.int32), np.ones(rows, np.int32)
    shapes = itertools.cycle([(-1,), (2, 3, 4, -1), (24, -1), (-1, 24)])

    def change():
        x.shape = out.shape = next(shapes)
        tensor.set_(torch.ones(rows, 24, dtype=torch.int32))

    calls = [
        lambda: tilefill.tile(x, 2),
        lambda: tilefill.copy(x, out=out),
        lambda: tilefill.copy(x, np.int8, order="F"),
        lambda: tilefill.repeat(x, counts, 0),
        lambda: tilefill.pad(x, 1, "edge", dtype=float),
        lambda: tilefill.pad_to(x, multiple_of=2, value=1),
        lambda: tilefill.pad_batch([x] * 3),
        lambda: tilefill.pad(tensor, 1, "wrap"),
        lambda: tilefill.pad_batch([tensor] * 3),
    ]
    succeeded = 0
    with meddling(change):
        for call in calls * 40:
            with contextlib.suppress(ValueError):
                assert (call() == 1).all()
                succeeded += 1
    assert succeeded
    for shape in itertools.islice(shapes, 4):  # no plan was kept under another shape's key
        x.shape = shape
        assert_same(tilefill.pad(x, 1, "edge", dtype=float), np.pad(x, 1, "edge").astype(float))


def test_another_thread_cannot_free_an_array_that_is_being_read():
    x, sizes = np.ones(1 << 20, np.uint8), itertools.cycle([1 << 24, 1 << 20])

    def change():
        with contextlib.suppress(ValueError):
            x.resize(next(sizes), refcheck=False)

    with meddling(change):
        for call in [lambda: tilefill.tile(x, 2), lambda: tilefill.pad_batch([x], dtype="i2")] * 30:
            with contextlib.suppress(ValueError):
                assert call().max() == 1


@pytest.mark.parametrize("shape", [(79, 128), (65, 129), (130, 300), (17, 1000), (513, 70)])
@pytest.mark.parametrize("dtype", ["i8", "f8", "f2"])
def test_a_narrow_last_tile_fits_its_stage(shape, dtype):
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8).T
    assert_same(tilefill.copy(x, dtype), x.astype(dtype))
    assert_same(tilefill.copy(x, float, mean=x[:1]), x - x[:1].astype(float))


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        (
            "r = tilefill.Ragged(np.ones(10**5), np.arange(10**5, dtype='i4'))",
            "tilefill.pad_batch(r)",
        ),
        ("rows = [[1, 2]] * 5000", "tilefill.pad_batch(rows)"),
        # PyTorch alone aborts if such a thread is freeing a tensor, so none is freed between calls.
        (
            "import torch; x, kept = torch.ones(8, 8), []; keep = lambda t: kept.append(t) or t",
            "keep(tilefill.pad_batch([keep(tilefill.pad(x, 1))] * 20))",
        ),
    ],
    ids=["Ragged", "lists", "tensors"],
)
def test_exit_while_daemon_threads_are_inside_calls(setup, call):
    code = f"""
        import atexit, threading
        def finish():  # it runs after tilefill's handler, and needs the threads to go on
            passes.clear()
            assert passes.wait(1.5)
            print("finished")
        atexit.register(finish)
        import numpy as np, tilefill
        {setup}
        passes = threading.Event()
        def work():
            while True:
                {call}
                passes.set()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        passes.wait()
    """
    assert {run_python(code) for _ in range(2)} == {"finished"}


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan's frames are larger")
@pytest.mark.parametrize("size", [32 << 10, 64 << 10])
def test_calls_on_a_small_stack(size):
    try:
        threading.stack_size(threading.stack_size(size))
    except ValueError:
        pytest.skip("this Python or system has no stacks as small")
    code = f"""
        import threading, numpy as np, tilefill
        x = np.arange(3 * 500 * 600).astype("u1").reshape(500, 600, 3)
        wide, rank = np.ones((2100, 2100), "f4"), np.ones((1,) * 62 + (2, 3), "u1")
        calls = [
            lambda: tilefill.copy(x.T, mean=np.ones((3, 1, 1))),
            lambda: tilefill.copy(x[..., 0].T, "i8"),
            lambda: tilefill.pad(x.T, 3, "reflect"),
            lambda: tilefill.pad(x, 1),
            lambda: tilefill.repeat(x, [1, 2, 3], 2),
            lambda: tilefill.repeat(wide, 2, 1),
            lambda: tilefill.pad(rank, {{0: 1, 30: 1}}),
            lambda: tilefill.pad_batch([x.T, x[:9].T], std=2, axis=(1, 2), return_mask=True)[0],
            lambda: tilefill.pad_batch([x[:, ::-1], x[:9, :, ::-1]], dtype="f8", std=[1, 2, 3]),
            lambda: tilefill.pad(x[:, ::-1], ((40, 0), (40, 0), (0, 0)), "reflect"),
            lambda: tilefill.repeat(x.T, np.arange(500) % 3, 2),
            lambda: tilefill.pad_batch([[1, 2], [3]], dtype="f2"),
        ]
        if {size} >= 64 << 10:  # NumPy 2.6 itself needs more than 32 KiB to add up the offsets
            calls.append(lambda: tilefill.pack([[1, 2], [3]], dtype="f2").values)
        results = []
        threading.stack_size({size})
        thread = threading.Thread(target=lambda: results.extend([call() for call in calls]))
        thread.start()
        thread.join()
        pairs = zip(results, calls, strict=True)
        print({{np.array_equal(result, call()) for result, call in pairs}})
    """
    assert run_python(code) == "{True}"


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("key", ["input", "out"])
@pytest.mark.parametrize(
    "change", [_set("dtype", "f4"), _set("shape", (-1,)), _set("strides", (4, 8))], ids=range(3)
)
def test_a_bound_kernel_notices_an_array_that_was_set_in_place(backend, key, change):
    arrays = {"input": np.ones((2, 2), "i4")[...], "out": np.zeros((2, 2), "i4")[...]}
    inputs = {"input": arrays["input"], "multiples": [1, 1]}
    step = kernels.configure("Tile", inputs, backend=backend).bind(arrays["out"])
    arrays["input"].flags.writeable = False  # which does no harm
    assert step().all()
    change(arrays[key])
    with pytest.raises(ValueError, match=f"^Tile: {key} was .*changed after bind"):
        step()


def test_a_bound_kernel_writes_no_array_that_became_read_only():
    out = np.zeros(2, np.float32)
    step = kernels.configure("Fill", {}, {"shape": [2], "value": 1}).bind(out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="changed after bind"):
        step()
    assert not out.any()


@pytest.mark.parametrize("key", ["input", "out"])
def test_a_bound_kernel_drops_no_gradient(key):
    tensors = {"input": torch.ones(2), "out": torch.zeros(4)}
    kernel = kernels.configure("Tile", {"input": tensors["input"], "multiples": [2]})
    step = kernel.bind(tensors["out"])
    with forward_ad.dual_level():
        tensors[key].copy_(forward_ad.make_dual(tensors[key].clone(), tensors[key] + 1))
        with pytest.raises(ValueError, match=f"{key} has a forward-mode gradient"):
            step()
    tensors[key].requires_grad_()
    with torch.no_grad():
        assert step().tolist() == [1] * 4
        bound_without = kernel.bind(tensors["out"])
    for each in (step, bound_without):
        with pytest.raises(ValueError, match=f"{key} requires a gradient"):
            each()


def test_a_bound_kernel_is_refused_where_a_run_is():
    with torch.inference_mode():
        x, out = torch.ones(2), torch.zeros(4)
        step = kernels.configure("Tile", {"input": x, "multiples": [2]}).bind(out)
        assert step().all()
        with pytest.raises(TypeError, match="outside any tracer"):
            make_fx(lambda y: y + step())(out.clone())
    with pytest.raises(ValueError, match="inference tensor"):
        step()


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.usefixtures("restored_registry")
@pytest.mark.parametrize(
    ("name", "call"), [("PadBatch", tilefill.pad_batch), ("Pack", tilefill.pack)]
)
@pytest.mark.parametrize(
    "items",
    [
        Ragged(np.frombuffer(b"abc", np.uint8), [0, 1, 3]),
        Ragged(read_only(np.ones(3)), [0, 1, 3]),
        read_only(np.ones((2, 3))),
        [memoryview(b"a"), memoryview(b"bc")],
    ],
    ids=range(4),
)
def test_a_registered_kernel_cannot_write_its_items(name, call, items):
    flags = []
    kernels.register(name, "cpu", lambda c: flags.extend(x.flags for x in c.inputs["items"].items))
    call(items)
    assert [each.writeable for each in flags] == [False, False]


@pytest.mark.parametrize(
    "call",
    [
        lambda: tilefill.torch.pad(torch.ones(400, 400), (1, 1)),
        lambda: tilefill.torch.pad(torch.ones(2, 3, 200, 200), (1, 1, 1, 1), "reflect"),
        lambda: tilefill.torch.pad_sequence([torch.ones(20_000)] * 9, batch_first=True),
        lambda: tilefill.torch.pad_sequence([torch.ones(20_000, requires_grad=True)] * 9).detach(),
    ],
    ids=range(4),
)
def test_the_stand_ins_results_can_grow(call):
    result = call()
    first = result.flatten()[:9].clone()
    assert torch.equal(result.resize_(2 * result.numel())[:9], first)
    assert torch.ones(10**6, out=call().resize_(0)).sum() == 10**6
