"""Conversions, crops and orders on the arrays of PyTorch, JAX and Dask."""

import pickle

import dask
import dask.array as da
import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from support.arrays import assert_same, random_values
from support.calls import MODES
from support.engines import HOST
from support.numbers import BFLOAT16, conversions, fitting, formula, ties_of
from support.properties import for_all

import tilefill

IMAGE = random_values(0, (20, 24, 3), np.dtype("u1"))
MEAN, STD = np.reshape([120, 110, 100.5], (3, 1, 1)), np.reshape([58, 57, 56.5], (3, 1, 1))


def test_a_torch_dtype_gives_a_tensor():
    views = [IMAGE[:n, :, ::-1].transpose(2, 0, 1) for n in (20, 10)]
    options = {"mean": MEAN, "std": STD, "axis": (1, 2), "shape": 32, "side": "center"}
    expected = tilefill.pad_batch(views, 0.5, **options)
    options["mean"] = torch.from_numpy(MEAN)
    batch, mask = tilefill.pad_batch(
        views, 0.5, dtype=torch.float32, return_mask=True, mask_dtype=torch.int64, **options
    )
    assert_same(batch.numpy(), expected)
    assert (mask.dtype, mask.sum().item()) == (torch.int64, 30 * 24)
    assert tilefill.copy(IMAGE, torch.float16).dtype == torch.float16
    out = torch.empty(expected.shape, dtype=torch.bfloat16)
    tilefill.pad_batch(views, 0.5, out=out, **options)
    assert torch.equal(out, batch.bfloat16())


def test_torchs_bfloat16_has_the_bits_of_ml_dtypes(host):
    sources = [random_values(1, (9999,), np.dtype(dtype)) for dtype in ("f2", "f4", "f8")]
    sources += [np.array(ties_of(dtype), dtype) for dtype in ("i4", "i8", "u8")]
    for x in [*sources, np.array([1 + 2**-8 + 2**-40]), np.array(-1.5)]:
        tensor, expected = tilefill.copy(x, torch.bfloat16), formula(x, BFLOAT16)
        assert_same(tensor.view(torch.uint16).numpy(), expected.view("u2"))
        back = tilefill.copy(tensor, torch.float32, scale=3)
        assert_same(back.numpy(), formula(expected, "f4", scale=3))


def test_bfloat16_is_rounded_once_on_every_path():
    value, dtype = 1 + 2**-8 + 2**-30, torch.bfloat16
    x = np.array([value])
    for result in (
        tilefill.full(1, value, dtype),
        tilefill.pad_batch([[value]], dtype=dtype)[0],
        tilefill.pad_batch([x], dtype=dtype)[0],
        tilefill.pad_batch([x, np.ones(1, "f4")], dtype=dtype)[0],
    ):
        assert result.item() == x.astype(BFLOAT16).item() == 1 + 2**-7


def test_torchs_other_floats():
    x = torch.arange(6.0).to(torch.float8_e4m3fn)
    assert tilefill.pad_batch([x, x[:1]], dtype=torch.float32, std=2)[:, 1].tolist() == [0.5, 0]
    assert tilefill.copy(np.arange(3), torch.float8_e5m2, scale=2).float().tolist() == [0, 2, 4]


@pytest.mark.parametrize("side", [4, 200])
def test_channels_last_is_kept(side):
    x = torch.rand(2, 3, side, side).contiguous(memory_format=torch.channels_last).requires_grad_()
    for result in (
        tilefill.pad(x, {2: 1, 3: 1}, order="K"),
        tilefill.pad_batch([x[0], x[1, :, 1:]], std=2, order="K"),
        tilefill.zeros_like(x, order="K"),
    ):
        assert result.is_contiguous(memory_format=torch.channels_last)
        result += 1  # which autograd would refuse on a view


def gradient_of(result, x):
    weights = torch.arange(result.numel(), dtype=result.dtype).reshape(result.shape)
    return torch.autograd.grad((result * weights).sum(), x, allow_unused=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("widths", [(-1, 1), (2, -2), (-2, -1), (-7, 9), (9, -7), (-4, 4), (0, -4)])
def test_gradients_of_a_crop(mode, widths):
    x = torch.rand(3, 4, dtype=torch.float64, requires_grad=True)
    start, size = 20 - widths[0], 4 + sum(widths)
    indices = np.pad(np.arange(1, 5), 20, mode)[start : start + size]
    mean, std = torch.tensor([[1.0], [2], [3]]), torch.tensor([[2.0], [4], [8]])
    for options, y in [({}, x), ({"scale": 3, "mean": mean, "std": std}, (x * 3 - mean) / std)]:
        expected = torch.nn.functional.pad(y, (1, 0))[:, indices]
        result = tilefill.pad(x, ((0, 0), widths), mode, **options)
        assert torch.equal(result, expected)
        torch.testing.assert_close(gradient_of(result, x), gradient_of(expected, x))


def test_gradients_of_a_placed_and_converted_batch():
    items = [torch.rand(3, n, 4, dtype=torch.float64, requires_grad=True) for n in (2, 7, 3)]
    for options in (
        {"at": [[1, -1], [-3, 2], [9, 0]]},
        {"side": "center", "truncate": ("left", "center")},
    ):

        def batch(*items, options=options):
            return tilefill.pad_batch(items, scale=2, std=STD, axis=(1, 2), shape=(4, 3), **options)

        assert torch.autograd.gradcheck(batch, items)
        assert torch.autograd.gradgradcheck(
            lambda *items: batch(*items) ** 2, items, fast_mode=True
        )


def test_a_gradient_has_its_inputs_dtype():
    x = torch.ones(2, dtype=torch.bfloat16, requires_grad=True)
    out = torch.zeros(2)
    for result in (tilefill.copy(x, torch.float64, std=4), tilefill.copy(x, std=4, out=out)):
        (gradient,) = torch.autograd.grad(result.sum(), x)
        assert gradient.dtype == x.dtype and gradient.tolist() == [0.25, 0.25]
    assert not tilefill.copy(x, torch.int32).requires_grad
    with pytest.raises(ValueError, match="mean: no gradient flows"):
        tilefill.copy(x, mean=x)


def test_in_compiled_code():
    x = torch.rand(3, 4, requires_grad=True)
    for call in [
        lambda x: tilefill.pad(x, (-1, 1)) * 2,
        lambda x: tilefill.copy(tilefill.pad(x, (2, -3), "reflect").T),
        lambda x: tilefill.pad(x + 1, 1, std=3, order="F") * 2,
        lambda x: tilefill.pad_to(x + 1, 5, dtype=torch.float64, side="center") * 2,
    ]:
        result, expected = (
            torch.compile(call, fullgraph=True, backend="aot_eager")(x),
            call(x),
        )
        assert torch.equal(result, expected)
        torch.testing.assert_close(gradient_of(result, x), gradient_of(expected, x))


def test_jax():
    x = jax.numpy.asarray(IMAGE.transpose(2, 0, 1))
    result = tilefill.pad_to(x, 30, axis=(1, 2), mean=MEAN, order="F")
    assert isinstance(result, jax.Array)
    assert_same(np.asarray(result), tilefill.pad_to(np.asarray(x), 30, axis=(1, 2), mean=MEAN))
    assert tilefill.pad_batch([x, x[:, :3]], std=STD, dtype=jax.numpy.bfloat16).dtype == BFLOAT16


def test_dask_equals_numpy_under_any_chunking():
    def check(draw):
        shape = draw(st.lists(st.integers(1, 12), max_size=3))
        starts = [draw(st.just(0) | st.integers(-15, 15)) for _ in shape]
        sizes = [draw(st.just(n) | st.integers(0, 20)) for n in shape]
        widths = [(-a, a + size - n) for a, size, n in zip(starts, sizes, shape, strict=True)]
        kept = [axis for axis, pair in enumerate(widths) if pair == (0, 0)]
        source, options = draw(conversions(HOST, shape, kept))
        x, mode = fitting(1, shape, source, options["dtype"]), draw(st.sampled_from(MODES))
        lazy = da.from_array(x, chunks=[draw(st.integers(2, 12)) for _ in shape])
        with dask.config.set({"array.chunk-size": draw(st.sampled_from([400, 10**6]))}):
            result = pickle.loads(pickle.dumps(tilefill.pad(lazy, widths or 0, mode, **options)))
        assert result.dtype == options["dtype"]
        computed = np.asarray(result.compute(scheduler="sync"))
        assert_same(computed, tilefill.pad(x, widths or 0, mode, **options))

    for_all(150, check)


def test_lazy_results_differ_by_their_factors_and_dtype():
    x = da.from_array(IMAGE, chunks=7)
    options = [{}, {"dtype": "i2"}, {"dtype": "u2"}, {"std": 2}, {"std": 3}, {"mean": 3}]
    lazy = [tilefill.copy(x, order="K", **each) for each in options]
    for computed, each in zip(dask.compute(*lazy), options, strict=True):
        assert_same(computed, tilefill.copy(IMAGE, **each))
    assert_same(
        tilefill.pad_to(x, 22, axis=(0, 1), truncate="center").compute(),
        tilefill.pad_to(IMAGE, 22, axis=(0, 1), truncate="center"),
    )
    with pytest.raises(OverflowError):
        tilefill.copy(x, "i1").compute()


def test_items_of_numpys_bfloat16_beside_others_become_pytorchs():
    items = [np.array([1], "f4"), np.array([2, 3], ml_dtypes.bfloat16)]
    assert tilefill.pad_batch(items, dtype=torch.bfloat16).tolist() == [[1, 0], [2, 3]]
