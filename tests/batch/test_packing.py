"""pack along any axes, and `like`, against NumPy's transposes and concatenation."""

import numpy as np
import pytest
from hypothesis import strategies as st
from support.arrays import arrays, assert_same, dtypes, shapes
from support.numbers import conversions, fitting, formula
from support.properties import for_all

from tilefill import pack, pad_batch


def flattened(item, axes):
    moved = np.moveaxis(item, axes, range(len(axes)))
    return moved.reshape(np.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])


def test_it_equals_convert_then_flatten_then_concatenate(engine):
    def check(draw):
        longest = [max(n, 1) for n in draw(shapes(np.dtype("u1"), draw(st.integers(1, 4)), 3000))]
        rank, count = len(longest), draw(st.sampled_from([1, 2, 7]))
        axes = draw(st.lists(st.sampled_from(range(rank)), min_size=1, unique=True), label="axes")
        free = draw(st.sets(st.sampled_from(axes)), label="those that differ")
        source, options = draw(conversions(engine, longest, set(range(rank)) - set(axes)))
        if is_plain := draw(st.booleans()):
            source, options = draw(dtypes(engine)), {}
        items = []
        for seed in range(count):
            shape = [draw(st.integers(0, n)) if i in free else n for i, n in enumerate(longest)]
            values = None if is_plain else fitting(seed, shape, source, options["dtype"])
            items.append(draw(arrays(engine, shape, source, values=values)))
        converted = [x.expected if is_plain else formula(x.expected, **options) for x in items]
        rows = [flattened(item, axes) for item in converted]
        offsets = np.cumsum([0, *map(len, rows)])
        out = draw(arrays(engine, (offsets[-1], *rows[0].shape[1:]), rows[0].dtype), label="out")
        for row, first in zip(rows, offsets, strict=False):
            out.expected[first : first + len(row)] = row
        options["axis"] = [axis - rank * draw(st.booleans()) for axis in axes]
        given, on_host = [item.array for item in items], [item.expected for item in items]
        results = [pack(given, **options)]
        if engine.takes_bfloat16 or out.expected.dtype.isbuiltin == 1:
            results.append(pack(on_host, like=out.array, **options))
        for result in results:
            assert_same(engine.get(result.values), out.expected)
            assert_same(engine.get(result.offsets), offsets)
        given = on_host if draw(st.booleans(), label="from the host") else given
        assert pack(given, out=out.array, **options).values is out.array
        out.check()

    for_all(2 * engine.examples, check)


def test_like_gives_the_device_in_either_direction(engine):
    rows = [np.arange(6, dtype="i2").reshape(2, 3), np.ones((1, 3), "i2")]
    expected, model = pad_batch(rows, return_mask=True), engine.put(np.zeros(1, "f4"))
    there = pad_batch(rows, return_mask=True, like=model)
    back = pad_batch(list(map(engine.put, rows)), return_mask=True, like=np.zeros(1), order="F")
    for sent, returned, wanted in zip(there, back, expected, strict=True):
        assert type(sent) is type(model) and type(returned) is np.ndarray
        assert_same(engine.get(sent), wanted)
        assert_same(returned, wanted)
    assert back[0].flags.f_contiguous
    assert_same(pack(list(map(engine.put, rows)), like=np.ndarray).values, np.concatenate(rows))


def test_the_patches_of_images_of_any_sizes(host):
    rng = np.random.default_rng(0)
    images = [
        rng.integers(0, 256, (*size, 3), np.uint8) for size in [(64, 48), (16, 160), (96, 16)]
    ]
    views = [im.reshape(len(im) // 16, 16, -1, 16, 3).transpose(0, 2, 4, 1, 3) for im in images]
    mean = np.float32([1, 2, 3]).reshape(3, 1, 1)
    patches = pack(views, axis=(0, 1), mean=mean, std=255)
    expected = np.concatenate([view.reshape(-1, 3, 16, 16) for view in views])
    assert_same(patches.values, (expected.astype("f4") - mean) / 255)
    assert patches.offsets.tolist() == [0, 12, 22, 28]
    assert_same(patches[1], patches.values[12:22])


def test_items_with_nothing_in_them():
    image = np.ones((3, 2, 2), "i2")
    packed = pack([[], image, image[:, :0]], axis=(1, 2))
    assert (packed.values.shape, packed.offsets.tolist()) == ((4, 3), [0, 0, 4, 4])
    assert pack([image[:, :0]], axis=(2, 1)).values.shape == (0, 3)
    for count in (0, 2):
        out = np.ones((0, 3), "f4")
        packed = pack([[]] * count, axis=(1, 2), mean=np.ones((3, 1, 1)), out=out)
        assert packed.values is out and packed.offsets.tolist() == [0] * (count + 1)
        assert pack([[]] * count, axis=(0, 1)).values.shape == (0,)


def test_out_may_overlap_the_items():
    x = np.arange(12)
    items = [x[6:].reshape(2, 3), x[:6].reshape(3, 2)]
    expected = np.concatenate([item.T.reshape(-1) for item in items])
    assert_same(pack(items, axis=(1, 0), out=x).values, expected)


ITEMS = [np.ones((2, 3, 4), "i2"), np.full((3, 2, 4), 300, "i2")]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 0}, ValueError, r"item 1 has shape \(3, 2, 4\) but item 0 .*axes \(0,\)"),
        ({"axis": (1, 3)}, np.exceptions.AxisError, "out of range"),
        ({"axis": (0, 1, -3)}, ValueError, "twice"),
        ({"axis": ()}, ValueError, "names no axis"),
        ({"axis": None}, ValueError, "names no axis"),
        ({"axis": (0, 1, 2)}, ValueError, r"out has shape \(12, 4\) but the result has \(48,\)"),
        ({"dtype": "f4"}, TypeError, "out holds uint8"),
        ({"axis": (1, 0)}, OverflowError, "item 1: "),
        ({"dtype": None, "std": 2}, TypeError, "give floats"),
        *[
            ({"like": x}, TypeError, "like is .*; pass an array")
            for x in (dict, "pt", np, np.dtype("f4"))
        ],
    ],
)
def test_bad_input_writes_nothing(options, error, message):
    out = np.zeros((12, 4), "u1")
    with pytest.raises(error, match=f"^pack: .*{message}"):
        pack(ITEMS, **{"axis": (0, 1), "dtype": "u1", "out": out, **options})
    assert not out.any()


def test_a_factor_cannot_vary_along_a_packed_axis():
    for axis in (0, (1, 0)):
        with pytest.raises(ValueError, match=r"mean .* varies along axis 0"):
            pack([np.ones((2, 2))] * 2, axis=axis, mean=[[1], [2]])


@pytest.mark.parametrize("lengths", [(2**45, 2**45 + 1), (2**61, 2**61, 2**61)])
def test_a_vast_result_is_refused_at_once(lengths):
    items = [
        np.broadcast_to(np.ones(n, bool), (rows, n))
        for rows, n in zip(lengths, (2, 3, 3), strict=False)
    ]
    with pytest.raises((MemoryError, OverflowError), match=r"^pack: "):
        pack(items, axis=(0, 1))
