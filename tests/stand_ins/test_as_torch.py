"""tilefill.torch does what PyTorch does, and does the ordinary calls itself."""

import inspect

import pytest
import torch
from hypothesis import assume
from hypothesis import strategies as st
from support.properties import for_all, one_in
from support.pytorch import VERSION, skip_before
from torch.nn.functional import pad
from torch.nn.utils import rnn

import tilefill
import tilefill.torch as ours

DTYPES = [torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.complex64]
DTYPES += [torch.bool, torch.uint16]
VALUES = [0, 1, -1, 300, 2**60 + 7, 2.75, -0.0, 1 + 2**-8 + 2**-30, 1e10, float("inf"), True, "x"]


def with_any_side(items, batch_first=False, value=0.0, side="right"):
    """PyTorch 2.4 pads only on the right. So each of its rows is rolled round."""
    if side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be one of left or right, but got {side}.")
    batch, time = rnn.pad_sequence(items, batch_first, value), int(batch_first)
    if side == "right":
        return batch
    pairs = zip(batch.unbind(1 - time), items, strict=True)
    return torch.stack([torch.cat([row[len(x) :], row[: len(x)]]) for row, x in pairs], 1 - time)


pad_sequence = rnn.pad_sequence if VERSION >= (2, 5) else with_any_side


@pytest.fixture(autouse=True)
def even_small_calls(monkeypatch):
    monkeypatch.setattr(ours, "_FEW", 0)


def outcome(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except Exception as error:
        return type(error), str(error)
    strides = [stride for stride, n in zip(result.stride(), result.shape, strict=True) if n > 1]
    layout = strides if result.numel() else None
    return type(result), result.dtype, result.shape, layout, repr(result.tolist())


def gradients(result, inputs):
    weights = torch.arange(result.numel()).reshape(result.shape).to(result.dtype)
    return torch.autograd.grad(result, inputs, weights)


@pytest.mark.parametrize(("mine", "theirs"), [(ours.pad, pad), (ours.pad_sequence, pad_sequence)])
def test_signatures(mine, theirs):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    if mine is ours.pad_sequence:
        skip_before((2, 5), "it added padding_side")
    assert parameters(mine) == parameters(theirs)


def test_pytorchs_own_samples():
    from torch.testing._internal.common_methods_invocations import op_db

    count = 0
    for op in [op for op in op_db if op.name == "nn.functional.pad"]:
        for dtype in op.supported_dtypes("cpu") & {*DTYPES, torch.float64}:
            for sample in op.sample_inputs("cpu", dtype):
                x, given = sample.input, sample.args
                layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
                for each in (x, sample.noncontiguous().input, x.clone(memory_format=layout)):
                    call = each, *given
                    assert outcome(ours.pad, *call, **sample.kwargs) == outcome(
                        pad, *call, **sample.kwargs
                    )
                    count += 1
                if dtype is torch.float64:
                    x = x.clone().requires_grad_()
                    both = [gradients(f(x, *given, **sample.kwargs), x) for f in (ours.pad, pad)]
                    torch.testing.assert_close(*both)
    assert count > 1000


def counting(shape, dtype):
    return (torch.arange(torch.Size(shape).numel()) % 100).reshape(shape).to(dtype)


def pads_more_than_a_crop_leaves(shape, widths):
    sides = zip(reversed(shape), widths[::2], widths[1::2], strict=False)
    return any(min(pair) < 0 and max(pair) > n + min(pair) for n, *pair in sides)


def test_any_pad_has_pytorchs_outcome():
    def holds(draw):
        shape = draw(st.lists(st.sampled_from([0] + [1, 2, 3, 4] * 5), min_size=1, max_size=5))
        x = counting(shape, draw(st.sampled_from(DTYPES)))
        last = (0, -1, *range(1, x.ndim - 1)) if x.ndim > 1 else (0,)
        x = x.permute(draw(st.just(last) | st.permutations(range(x.ndim))))
        x = x[..., ::2] if draw(one_in(5)) else x
        count = draw(st.sampled_from([2, 2, 4, 4, 6, 8, 3, 0]))
        widths = draw(
            st.lists(st.sampled_from([0, 1, 2] * 4 + [3, -1]), min_size=count, max_size=count)
        )
        mode = draw(st.sampled_from([*ours._MODES, "constant", "edge"]))
        # With too little left to wrap around, PyTorch returns memory that it never wrote.
        assume(not (mode == "circular" and pads_more_than_a_crop_leaves(x.shape, widths)))
        call = x, widths, mode, draw(st.none() | st.sampled_from(VALUES))
        assert outcome(ours.pad, *call) == outcome(pad, *call)

    for_all(2000, holds)


def test_any_pad_sequence_has_pytorchs_outcome():
    def holds(draw):
        rest, dtype = draw(st.lists(st.integers(0, 3), max_size=2)), draw(st.sampled_from(DTYPES))

        def item():
            own = draw(st.lists(st.integers(0, 3), max_size=2)) if draw(one_in(12)) else rest
            kind = draw(st.sampled_from(DTYPES[:5])) if draw(one_in(12)) else dtype
            return counting([draw(st.integers(0, 4)), *own], kind)

        items = [item() for _ in range(draw(st.integers(0, 4)))]
        items = draw(st.sampled_from([items, items, tuple(items), item()]))
        side = draw(st.sampled_from(["right", "left"] * 3 + ["center"]))
        call = items, draw(st.booleans()), draw(st.sampled_from(VALUES)), side
        assert outcome(ours.pad_sequence, *call) == outcome(pad_sequence, *call)

    for_all(1500, holds)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
def test_gradients_of_pad_sequence(batch_first, side):
    items = [torch.rand(n, 2, requires_grad=True) for n in (2, 0, 3)]
    both = [
        gradients(f(items, batch_first, 5, side), items) for f in (ours.pad_sequence, pad_sequence)
    ]
    torch.testing.assert_close(*both, rtol=0, atol=0)


def test_ordinary_calls_run_on_our_kernels(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(ours, "_torch_pad", None)
    monkeypatch.setattr(ours, "_torch_pad_sequence", None)
    x = torch.rand(2, 3, 100, 120)
    for each in (x, x.contiguous(memory_format=torch.channels_last)):
        for mode, value in [("constant", 0.1), *[(mode, None) for mode in ours._MODES]]:
            call = each, (1, 2, 3, 0), mode, value
            assert outcome(ours.pad, *call) == outcome(pad, *call)
    for batch_first in (False, True):
        call = [x[0, 0, :n, :4] for n in range(20)], batch_first
        assert outcome(ours.pad_sequence, *call) == outcome(pad_sequence, *call)


def test_inside_compilers_transforms_and_autocast():
    def padded(x):
        return ours.pad(x, (1, 2), "reflect")

    def batched(x):
        return ours.pad_sequence([padded(x)[0], x[1]])

    x = torch.rand(2, 3)
    assert torch.equal(torch.compile(batched, fullgraph=True, backend="aot_eager")(x), batched(x))
    assert torch.equal(torch.fx.symbolic_trace(padded)(x), padded(x))
    assert torch.equal(torch.vmap(padded)(x[None])[0], padded(x))
    with torch.autocast("cpu"):
        call = x.bfloat16(), (1, 1), "reflect"
        assert outcome(ours.pad, *call) == outcome(pad, *call)


@pytest.mark.parametrize(("theirs", "mine"), [("replicate", "edge"), ("circular", "wrap")])
def test_our_own_pad_points_to_its_name_for_a_mode(theirs, mine):
    with pytest.raises(ValueError, match=f"pad: mode '{theirs}' is called '{mine}'"):
        tilefill.pad([1], 1, theirs)
