"""Ragged rows of tensors, with gradients, and of JAX arrays."""

import itertools
import pickle

import dask.array
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from support.properties import for_all

import tilefill
from tilefill import Ragged, pack, pad_batch, pad_to, unpad

OFFSETS = [1, 4, 4, 5, 9]


def same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def same_with_gradients(ours, theirs, x):
    """Whole weights make every sum exact."""
    same(ours, theirs)
    weights = torch.randint(9, ours.shape, generator=torch.Generator().manual_seed(0)).to(
        ours.dtype
    )
    same(*[torch.autograd.grad(result, x, weights)[0] for result in (ours, theirs)])


def values(*shape):
    return torch.arange(float(np.prod(shape))).reshape(shape).requires_grad_()


def test_gradients_of_rows_equal_those_of_slices():
    def check(draw):
        element = draw(st.lists(st.integers(1, 3), max_size=2), label="element")
        x, rank = values(10, *element), 1 + len(element)
        index = draw(st.lists(st.integers(0, 3), min_size=1, max_size=5), label="rows")
        ragged, rows = Ragged(x, OFFSETS)[index], [x[OFFSETS[i] : OFFSETS[i + 1]] for i in index]
        same_with_gradients(ragged.values, torch.cat(rows), x)
        same_with_gradients(pack(rows, dtype=torch.float64).values, torch.cat(rows).double(), x)

        options = {"shape": draw(st.tuples(*[st.integers(1, 5)] * rank), label="shape")}
        if draw(st.booleans()):
            rng = np.random.default_rng(draw(st.integers(0, 99)))
            options["at"] = rng.integers(-4, 5, (len(index), rank))
        else:
            sides = st.sampled_from(["left", "center", "right"])
            options |= {"side": draw(sides), "truncate": draw(sides)}
        options |= draw(st.sampled_from([{}, {"scale": 3, "std": 2}, {"order": "F"}]))
        same_with_gradients(pad_batch(ragged, **options), pad_batch(rows, **options), x)

    for_all(100, check)


def test_gradients_of_packed_axes_equal_those_of_pytorchs_own_steps():
    def check(draw):
        x, index = values(10, 2, 3), draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))
        axes = draw(st.permutations([0, *draw(st.sets(st.integers(1, 2)))]), label="axes")
        rows = [x[OFFSETS[i] : OFFSETS[i + 1]] for i in index]
        std = torch.tensor([1.0, 2, 4]) if 2 not in axes else 2
        moved = [(row / std).movedim(axes, [*range(len(axes))]) for row in rows]
        expected = torch.cat([row.flatten(0, len(axes) - 1) for row in moved])
        items = draw(st.sampled_from([rows, Ragged(x, OFFSETS)[index]]))
        out = draw(st.sampled_from([None, torch.empty(expected.shape)]))
        same_with_gradients(pack(items, axis=axes, std=std, out=out).values, expected, x)

    for_all(150, check)


def test_gradients_of_a_mode_equal_those_of_each_item_alone():
    def check(draw):
        x, index = values(10, 3), draw(st.lists(st.sampled_from([0, 2, 3]), min_size=1, max_size=4))
        rows, sides = [x[OFFSETS[i] : OFFSETS[i + 1]] for i in index], ["left", "center", "right"]
        options = {
            "mode": draw(st.sampled_from(["edge", "reflect", "symmetric", "wrap"])),
            "shape": draw(st.tuples(*[st.integers(1, 9)] * 2)),
            "side": draw(st.sampled_from(sides)),
            "truncate": draw(st.sampled_from(sides)),
            "std": draw(st.sampled_from([None, 2])),
        }
        items = draw(st.sampled_from([rows, Ragged(x, OFFSETS)[index]]))
        expected = torch.stack([pad_to(row, **options) for row in rows])
        same_with_gradients(pad_batch(items, **options), expected, x)

    for_all(150, check)
    x = values(10, 2).double()
    for step in (lambda r: pad_batch(r, mode="reflect"), lambda r: pack(r, axis=(1, 0)).values):
        assert torch.autograd.gradgradcheck(lambda x, step=step: step([x[:2], x[1:6]]) ** 2, x)


@pytest.mark.parametrize("batch", [pad_batch, lambda *a, **k: pack(*a, **k).values])
def test_like_gives_the_library_and_casts_nothing(batch):
    rows = [np.arange(n, dtype="i2") for n in (2, 3)]
    expected = batch(rows)
    for items in (rows, list(map(torch.tensor, rows)), list(map(jnp.array, rows))):
        for model in (torch.ones(1), jnp.ones(1), np.ones(1), dask.array.ones(1)):
            result = batch(items, like=model)
            assert type(result) is type(model) and np.asarray(result).dtype == np.int16
            assert np.array_equal(result, expected)
    same(batch([[0.5]], like=torch.Tensor).flatten(), torch.tensor([0.5], dtype=torch.float64))
    with torch.device("meta"):
        assert batch(rows, like=torch.Tensor).is_cpu and batch(rows, like=torch.ones(1)).is_meta
    assert batch([[1]], like=jnp.ones(1)).dtype == np.int32
    with pytest.raises(TypeError, match="JAX would narrow float64"):
        batch([np.ones(1)], like=jnp.ones(1))
    with pytest.raises(ValueError, match="like asks for PyTorch on cpu, but out is NumPy's"):
        batch(rows, like=torch.Tensor, out=expected)


@pytest.mark.parametrize("batch", [pad_batch, lambda *a, **k: pack(*a, **k).values])
def test_like_keeps_a_gradient_or_refuses(batch):
    x = values(4)
    same_with_gradients(batch([x], like=torch.Tensor).flatten(), x * 1, x)
    assert batch([x], like=torch.ones(1, device="meta")).requires_grad
    with pytest.raises(TypeError, match="would lose their gradient"):
        batch([x], like=np.ones(1))


def test_like_decides_for_the_mask_too():
    _, mask = pad_batch([[1], [2, 3]], like=np.ones(1), return_mask=True, mask_dtype=torch.int8)
    assert (type(mask), mask.dtype) == (np.ndarray, np.int8)


def test_the_class_of_tensors_as_like():
    same(tilefill.full(2, 7, "i2", like=torch.Tensor), torch.tensor([7, 7], dtype=torch.int16))
    same(tilefill.zeros(1, like=torch.Tensor), torch.zeros(1, dtype=torch.float64))

    def step(x):
        return pad_batch([x, x[:1]], like=torch.Tensor) + tilefill.ones(3, "f4", like=torch.Tensor)

    x = torch.arange(3.0)
    same(torch.compile(step, backend="eager", fullgraph=True)(x), step(x))


def test_gradients_through_unpad_and_a_second_time():
    x, mask = values(3, 2, 2), torch.tensor([[1, 0, 1], [0, 1, 1]])
    batch = x.transpose(0, 1)
    same_with_gradients(unpad(batch, mask).values, x.transpose(0, 1)[mask.bool()], x)
    x = values(10, 2).double()
    assert torch.autograd.gradgradcheck(lambda x: pad_batch(Ragged(x, OFFSETS)[[3, 0, 3]]) ** 2, x)


def test_values_first_read_without_gradients_still_get_them():
    ragged = Ragged(values(10), OFFSETS)[[3, 0]]
    with torch.no_grad():
        assert not ragged.values.requires_grad
    assert ragged.values.requires_grad


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int32, torch.complex64])
def test_everything_is_a_tensor(dtype):
    x = torch.arange(10).to(dtype)
    ragged = Ragged(x, torch.tensor(OFFSETS, dtype=torch.int32))[torch.tensor([2, 0])]
    same(ragged.values, x[[4, 1, 2, 3]])
    same(ragged[torch.tensor(1)], x[1:4])
    same(ragged[torch.tensor([1])].lengths, torch.tensor([3]))
    same(ragged.offsets, torch.tensor([0, 1, 4]))
    same(ragged.positions(), torch.tensor([0, 0, 1, 2]))
    same(pack([[1], [2, 3]], dtype=dtype).values, x[1:4])


def test_a_tensor_that_shrank_is_not_read_past_its_end():
    x = torch.arange(10)
    ragged = Ragged(x, OFFSETS)
    x.set_(torch.arange(4))
    with pytest.raises(ValueError, match="row 2 now goes"):
        pad_batch(ragged)


def test_a_pickle_of_some_rows_leaves_the_rest_of_the_storage():
    stored = pickle.dumps(Ragged(torch.arange(100_000), OFFSETS)[:2])
    assert len(stored) < 2000
    same(pickle.loads(stored).values, torch.tensor([1, 2, 3]))


def test_jagged_nested_tensors():
    x = values(10, 2)
    offsets = torch.tensor([0, 3, 3, 10])
    for lengths in (None, torch.tensor([2, 0, 4])):
        nested = torch.nested.nested_tensor_from_jagged(x, offsets, lengths)
        ends = offsets[1:] if lengths is None else offsets[:-1] + lengths
        rows = [x[start:end] for start, end in zip(offsets, ends, strict=False)]
        same_with_gradients(pad_batch(nested), torch.nn.utils.rnn.pad_sequence(rows, True), x)
    nested = torch.nested.nested_tensor_from_jagged(x, offsets)
    same_with_gradients(pack(nested).values, x * 1, x)
    turned = nested.detach().transpose(1, 2)
    same(pad_batch(turned), pad_batch(nested.detach()).transpose(1, 2))


def test_a_compiled_function_may_use_rows():
    def step(x):
        ragged = Ragged(x * 2, OFFSETS)[[3, 0]]
        return pad_batch(ragged).sum() + ragged.values.sum() + ragged.positions().sum()

    x = values(10)
    same_with_gradients(torch.compile(step, backend="eager")(x), step(x), x)


def test_jax_rows_stay_in_jax():
    ragged = Ragged(jnp.arange(10), jnp.array(OFFSETS))[[2, 0]]
    results = (
        ragged.values,
        ragged.offsets,
        ragged.lengths,
        ragged.positions(),
        pad_batch(ragged)[0],
    )
    assert all(isinstance(result, jax.Array) for result in results)
    flat = list(itertools.chain(*[result.tolist() for result in results]))
    assert flat == [4, 1, 2, 3, *[0, 1, 4], *[1, 3], *[0, 0, 1, 2], *[4, 0, 0]]


def test_lazy_values_are_refused():
    with pytest.raises(TypeError, match="lazy"):
        Ragged(dask.array.arange(10), OFFSETS)
