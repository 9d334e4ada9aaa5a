"""Arrays large enough for the reorder engine's tiles and tables, in any layout, against NumPy."""

import math
import zlib

import numpy as np
import pytest
from support.arrays import assert_same
from support.effort import EFFORT
from support.engines import tuned

import tilefill
from tilefill import _tilefill_native

pytestmark = pytest.mark.parametrize("isa", _tilefill_native.instruction_sets())

F32 = np.float32
SHORT = [1, 2, 2, 3, 3, 4, 5, 7, 8, 14, 16]
MOVED = ["u1", "u1", "u1", "i2", "f4", "f4", "i8", "c16", "S3", "S5", "S6", "S7", "S10", "S12"]
CASTS = [("u1", "f4"), ("u1", "f2"), ("i2", "f4"), ("f4", "f2"), ("f8", "f4"), ("i8", "i4")]


@pytest.fixture
def draws(isa, request):
    """A generator for each draw, with threads and streaming on for some."""

    def each(count):
        for draw in range(math.ceil(count * EFFORT)):
            with tuned(isa, threads=draw % 4 == 3, streaming=draw % 3 == 2):
                yield np.random.default_rng([zlib.crc32(request.node.name.encode()), draw])

    return each


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_shape(rng, most_axes):
    room, shape = pick(rng, [3000, 20_000, 90_000]), []
    for _ in range(rng.integers(1, most_axes)):
        shape.append(min(room, pick(rng, SHORT) if rng.random() < 0.8 else rng.integers(17, 140)))
        room //= shape[-1]
    return tuple(rng.permutation([*shape, rng.integers(room // 2, room) + 1]).tolist())


def laid_out(rng, shape, dtype):
    """A view that is permuted, and may be flipped, cropped or stepped along any axis."""
    order = rng.permutation(len(shape))
    steps = [pick(rng, [1] * 9 + [-1, -1, 2]) for _ in shape]
    held = [shape[axis] * abs(steps[axis]) + (rng.random() < 0.1) for axis in order]
    if (dtype := np.dtype(dtype)).kind == "S":
        whole = rng.integers(1, 256, (*held, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    else:
        whole = rng.integers(0, 256, held, np.uint8).astype(dtype)
    stepped = whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    return stepped[tuple(map(slice, shape))]


def any_conversion(rng, shape, varying):
    """The source's dtype, our options, and the same in NumPy. Factors vary along some `varying`."""
    if rng.random() < 0.5:
        return pick(rng, MOVED), {}, lambda x: x
    source, result = pick(rng, CASTS)
    if result == "i4" or rng.random() < 0.3:
        return source, {"dtype": result}, lambda x: x.astype(result)
    sizes = [n if i in varying and rng.random() < 0.4 else 1 for i, n in enumerate(shape)]
    mean, std = (rng.uniform(1, 99, sizes).astype(F32) for _ in range(2))
    options = {"dtype": result, "mean": mean, "std": std}
    return source, options, lambda x: ((x.astype(F32) - mean) / std).astype(result)


def test_copies(draws):
    for rng in draws(400):
        shape = any_shape(rng, 8)
        dtype, options, converted = any_conversion(rng, shape, range(len(shape)))
        x = laid_out(rng, shape, dtype)
        expected = converted(x)
        out = laid_out(rng, shape, expected.dtype) if rng.random() < 0.3 else None
        assert_same(tilefill.copy(x, out=out, **options), expected)


def test_sizes_that_are_powers_of_two(draws):
    for rng in draws(100):
        dtype = pick(rng, MOVED)
        sizes = 2 ** (1 + rng.multinomial(14, rng.dirichlet([2] * rng.integers(2, 5))))
        x = laid_out(rng, (*sizes.tolist(), pick(rng, [1, 1, 1, 3])), dtype)[
            : pick(rng, [None, -1])
        ]
        assert_same(tilefill.copy(x), x)


def test_broadcast_copies(draws):
    for rng in draws(100):
        shape = list(any_shape(rng, 6))
        axis = rng.integers(len(shape))
        shape.insert(axis, 1)
        dtype, options, converted = any_conversion(rng, shape, range(len(shape)))
        x = laid_out(rng, shape, dtype)
        shape[axis] = pick(rng, [2, 3, 7])
        x = np.broadcast_to(x, shape)
        assert_same(tilefill.copy(x, **options), converted(x))


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("side", [7, 14, 16])
def test_patches_with_each_plane_twice(isa, side, streaming):
    image = np.random.default_rng(side).integers(0, 256, (5, 2, side, 9, 2, side, 3, 1), np.uint8)
    view = np.broadcast_to(image.transpose(0, 3, 1, 4, 6, 7, 2, 5), (5, 9, 2, 2, 3, 2, side, side))
    mean = np.array([1, 20, 300], F32).reshape(3, 1, 1, 1)
    with tuned(isa, streaming=streaming):
        assert_same(tilefill.copy(view, mean=mean, std=7), (view - mean) / F32(7))


def test_pads(draws):
    for rng in draws(250):
        shape = any_shape(rng, 4)
        widths = [rng.choice([0, 1, 2, 5], 2) * (rng.random() < 0.6) for _ in shape]
        unpadded = [i for i, width in enumerate(widths) if not width.any()]
        dtype, options, converted = any_conversion(rng, shape, unpadded)
        x = laid_out(rng, shape, dtype)
        mode = pick(
            rng, ["edge", "reflect", "symmetric", "wrap", *["constant"] * 3 * (x.dtype.kind != "S")]
        )
        assert_same(tilefill.pad(x, widths, mode, **options), np.pad(converted(x), widths, mode))


def test_tiles_and_repeats(draws):
    for rng in draws(100):
        x = laid_out(rng, any_shape(rng, 5), pick(rng, MOVED))
        axis, reps = rng.integers(x.ndim), rng.choice([1, 1, 1, 2, 3], x.ndim)
        counts = pick(rng, [2, 3, 8, rng.integers(0, 5, x.shape[axis])])
        assert_same(tilefill.tile(x, reps), np.tile(x, reps))
        assert_same(tilefill.repeat(x, counts, axis), x.repeat(counts, axis))


def test_batches_whose_items_each_have_their_own_layout(draws):
    for rng in draws(100):
        channels, at = pick(rng, SHORT[:7]), rng.integers(3)
        sides = rng.integers(1, pick(rng, [12, 70, 160]), (4, 2))
        shapes = [tuple(np.insert(own, at, channels).tolist()) for own in sides]
        dtype, options, converted = any_conversion(rng, shapes[0], [at])
        items = [laid_out(rng, shape, dtype) for shape in shapes]
        expected = np.zeros((4, *np.max(shapes, 0)), converted(items[0]).dtype)
        for slot, item in zip(expected, items, strict=True):
            slot[tuple(map(slice, item.shape))] = converted(item)
        assert_same(tilefill.pad_batch(items, expected.dtype.type(), **options), expected)


def test_overlapping_windows_and_more_axes_than_a_box_has(draws):
    for rng in draws(20):
        x = rng.integers(0, 256, (rng.integers(30, 70), 60), np.uint8)
        windows = np.lib.stride_tricks.sliding_window_view(x, rng.integers(2, 20, 2))
        for view in windows, laid_out(rng, (2,) * 15, "u1"):
            view = view.transpose(rng.permutation(view.ndim))
            assert_same(tilefill.copy(view), view)
            assert_same(tilefill.copy(view, std=3), view / F32(3))


@pytest.mark.parametrize("rank", range(9, 15))
def test_padding_and_converting_many_axes_that_do_not_join(isa, rank):
    strides = [*range(4, 4 * rank, 4), 4000]
    x = np.lib.stride_tricks.as_strided(
        np.arange(9000, dtype=F32), (2,) * (rank - 1) + (8,), strides
    )
    sizes = [1 + i % 2 for i in range(rank - 1, -1, -1)]
    mean = np.arange(math.prod(sizes), dtype=F32).reshape(sizes)
    widths = [(0, 0)] * (rank - 1) + [(1, 1)]
    with tuned(isa):
        result = tilefill.pad(x, widths, "edge", dtype="f2", mean=mean)
    assert_same(result, np.pad((x - mean).astype("f2"), widths, "edge"))


@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 9])
def test_a_row_shorter_than_a_vector_overflows_only_if_an_element_does(isa, count):
    x = np.arange(1, count + 1, dtype=F32) * 70_000
    with tuned(isa), np.errstate(over="raise"):
        assert not tilefill.copy(x, "f2", mean=x).any()
        assert not tilefill.pad_batch(
            [x[:1].repeat(20), x[:1].repeat(count)], dtype="f2", mean=x[0]
        ).any()
        with pytest.raises(FloatingPointError):
            tilefill.copy(x, "f2", mean=np.append(x[:-1], 0))


@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_many_small_counts(draws, dtype):
    for rng in draws(30):
        x = rng.integers(0, 256, (rng.integers(1, 4), rng.integers(100, 5000))).astype(dtype)
        counts = rng.integers(0, pick(rng, [2, 3, 5, 9, 17]), x.shape[1])
        counts[rng.integers(len(counts), size=3)] = pick(rng, [0, 31, 32, 127, 255, 256])
        assert_same(tilefill.repeat(x, counts, 1), x.repeat(counts, 1))


def test_one_misfit_anywhere_is_found_and_leaves_out_as_it_was(draws):
    pairs = [("i8", "i4", 2**31), ("i8", "u8", -1), ("i2", "u4", -1), ("u1", "i1", 128)]
    for rng in draws(40):
        source, result, misfit = pick(rng, [*pairs, ("f4", "u1", 256), ("f8", "i4", np.nan)])
        x = laid_out(rng, any_shape(rng, 4), source)
        x //= 2
        assert_same(tilefill.copy(x, result), x.astype(result))
        x[tuple(rng.integers(x.shape))] = misfit
        out = np.ones(x.shape, result)
        for call in (
            lambda: tilefill.copy(x, result),  # noqa: B023
            lambda: tilefill.pad(x, 1, "edge", dtype=result),  # noqa: B023
            lambda: tilefill.pad_batch([x, x], dtype=result),  # noqa: B023
            lambda: tilefill.copy(x, result, out=out),  # noqa: B023
        ):
            with pytest.raises((OverflowError, ValueError)):
                call()
        assert (out == 1).all()
